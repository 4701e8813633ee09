//! The chart in `docs/performance.md`.

const LEFT: f64 = 150.0;
const LONGEST_BAR: f64 = 460.0;
const TOP: usize = 56;
const ROW: usize = 44;
const SIDES: [(&str, &str); 2] = [("Rillway", "#0b7285"), ("Kafka Streams", "#adb5bd")];

/// Two bars for each workload: records per CPU-second, of Rillway and of Kafka Streams.
pub fn draw(workloads: &[(&str, [f64; 2])]) -> String {
    let most = workloads.iter().flat_map(|(_, pair)| *pair).fold(1.0, f64::max);
    let height = TOP + ROW * workloads.len();
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" width="740" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        r#"<text x="10" y="24" font-weight="bold">Thousands of records per CPU-second</text>"#.into(),
    ];
    for ((name, colour), x) in SIDES.iter().zip([470, 570]) {
        lines.push(format!(r#"<rect x="{x}" y="13" width="12" height="12" fill="{colour}"/>"#));
        lines.push(format!(r#"<text x="{}" y="24">{name}</text>"#, x + 18));
    }
    for (row, (name, pair)) in workloads.iter().enumerate() {
        let top = TOP + ROW * row - 8;
        lines.push(format!(r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LEFT - 10.0, top + 21));
        for (side, (figure, (_, colour))) in pair.iter().zip(SIDES).enumerate() {
            let (y, width) = (top + 17 * side, figure / most * LONGEST_BAR);
            let ratio = if side == 0 { format!(" ({:.1} times)", pair[0] / pair[1]) } else { String::new() };
            lines.push(format!(r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="15" fill="{colour}"/>"#));
            let (x, thousands) = (LEFT + width + 6.0, figure / 1000.0);
            lines.push(format!(r#"<text x="{x:.0}" y="{}">{thousands:.0}{ratio}</text>"#, y + 12));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}
