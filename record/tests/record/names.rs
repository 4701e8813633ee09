use rillway_record::{check_name, check_topic, nearest};

#[test]
fn names_are_safe_in_topics_and_paths() {
    assert!(check_name("late-by_airport2").is_ok() && check_topic("a.b").is_ok() && check_name("a.b").is_err());
    for name in ["", ".", "..", "a/b", "a b", "é", &"x".repeat(250)] {
        assert!(check_name(name).is_err() && check_topic(name).is_err(), "{name}");
    }
}

#[test]
fn only_a_close_name_is_suggested() {
    let suggest = |name| nearest(name, ["filter", "filter_not", "group_by"]);
    assert_eq!(
        ["fitler", "GroupBy", "group", "join"].map(suggest),
        [Some("filter"), Some("group_by"), Some("group_by"), None]
    );
}
