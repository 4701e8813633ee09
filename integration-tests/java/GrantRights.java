import java.util.ArrayList;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/**
 * Allows the user `rillway` some operations, and returns once the broker knows of them.
 *
 * <p>Usage: BROKER TYPE:NAME:OPERATION..., where a name that ends in `*` is a prefix.
 */
public class GrantRights {
    public static void main(String[] args) throws Exception {
        var rights = new ArrayList<AclBinding>();
        for (int index = 1; index < args.length; index++) {
            String[] parts = args[index].split(":");
            var pattern = parts[1].endsWith("*") ? PatternType.PREFIXED : PatternType.LITERAL;
            var resource = new ResourcePattern(ResourceType.valueOf(parts[0]), parts[1].replace("*", ""), pattern);
            var operation = AclOperation.valueOf(parts[2].replaceAll("(?<=.)([A-Z])", "_$1").toUpperCase());
            var entry = new AccessControlEntry("User:rillway", "*", operation, AclPermissionType.ALLOW);
            rights.add(new AclBinding(resource, entry));
        }
        try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
            admin.createAcls(rights).all().get();
            while (!admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(rights)) {
                Thread.sleep(50);
            }
        }
    }
}
