use std::time::Duration;

use rillway_record::time::{format_date, format_duration, format_timestamp, parse_duration, parse_timestamp};

#[test]
fn iso_times_are_utc_unless_they_give_an_offset() {
    for (text, utc) in [
        ("2024-03-09", "2024-03-09T00:00:00Z"),
        (" 2024-03-09 14:05 ", "2024-03-09T14:05:00Z"),
        ("2024-03-09T23:05:06.5-05:00", "2024-03-10T04:05:06.5Z"),
        ("2024-03-09T14:05:06+0530", "2024-03-09T08:35:06Z"),
        ("2024-03-09T14:00:00+01:00[Europe/Paris]", "2024-03-09T13:00:00Z"),
        ("2024-07-09T14:00:00[Europe/Paris]", "2024-07-09T12:00:00Z"),
        ("2024-03-09 14:00:00 america/new_york", "2024-03-09T19:00:00Z"),
        ("2024-03-09 14:00:00 UTC", "2024-03-09T14:00:00Z"),
        ("1969-12-31T23:59:59.9999Z", "1969-12-31T23:59:59.999Z"),
        ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
    ] {
        assert_eq!(format_timestamp(parse_timestamp(text).unwrap()), utc);
    }
    assert_eq!(parse_timestamp("2013-01-01T10:00:00Z"), Ok(1_357_034_400_000));
    assert_eq!([format_date(-1), format_date(2_932_896)], ["1969-12-31", "9999-12-31"]);
    assert_eq!(format_timestamp(i64::MAX), i64::MAX.to_string());
}

#[test]
fn other_text_is_no_time() {
    for text in [
        "",
        "2023-02-29",
        "09/03/2024",
        "1710000000000",
        "2024-03-09T14:00:00[Mars/Hellas]",
        "2024-03-09 02:00 PM",
        "2024-03-09 14:00Z Europe/Paris",
    ] {
        assert!(parse_timestamp(text).is_err(), "{text}");
    }
}

#[test]
fn durations_read_and_print() {
    for (text, millis, printed) in
        [("100ms", 100, "100ms"), ("1.5h", 5_400_000, "90m"), ("1m 30s", 90_000, "90s"), ("0", 0, "0")]
    {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        assert_eq!(format_duration(Duration::from_millis(millis)), printed);
    }
    for text in ["", "5", "s", "-1s", "1w", "0.5ms", "1e3s", "1.2.3s", "365001d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}
