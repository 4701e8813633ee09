/// The text that Java's `Double.toString` gives, which is how ksqlDB spells a DOUBLE.
pub fn java_double(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "Infinity" } else { "-Infinity" }.into();
    }
    if number.is_nan() || number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    // Java writes at least two digits, and the nearest such: 4.9E-324, not 5.0E-324.
    let shortest = format!("{number:E}");
    if shortest.contains('.') { shortest } else { format!("{number:.1E}") }
}
