//! Tables and figures for a terminal, in which other people's text stays text.

use std::time::Duration;

use console::{measure_text_width, style};
use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;

/// A longer cell sticks out instead of widening its whole column.
const MAX_COLUMN: usize = 48;

/// A name as it is, or quoted and escaped if it holds a blank or anything that does not show.
pub(crate) fn name(text: &str) -> String {
    let quoted = format!("{text:?}");
    let is_plain = quoted.len() == text.len() + 2 && !matches!(text, "" | "-") && !text.contains(char::is_whitespace);
    if is_plain { text.into() } else { quoted }
}

pub(crate) fn optional_name(text: Option<&str>) -> String {
    text.map_or_else(|| "-".into(), name)
}

/// Whether it is one of `[server]` or `[tls]`. They all have the same rules, so a table need not tell them apart.
pub(crate) fn is_built_in_listener(name: &str) -> bool {
    ["mqtt", "ws", "mqtts", "wss"].contains(&name)
}

/// A sentence with its control characters escaped.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect()
}

pub(crate) fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

/// Such as `1 client` or `2,000 clients`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// Its two largest units, such as `3h 20m`.
pub(crate) fn short_duration(seconds: u64) -> String {
    let all = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    all.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// Epoch milliseconds as UTC, and how far off that is.
pub(crate) fn timestamp(millis: u64) -> String {
    let Ok(then) = Timestamp::from_millisecond(millis as i64) else { return millis.to_string() };
    let ahead = then.as_second() - Timestamp::now().as_second();
    let distance = short_duration(ahead.unsigned_abs());
    if ahead > 0 { format!("{then:.0} (in {distance})") } else { format!("{then:.0} ({distance} ago)") }
}

pub(crate) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_without(&[], headings, rows)
}

/// Leaves out the columns whose headings are `hidden`.
pub(crate) fn table_without<const N: usize>(
    hidden: &[&str],
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let shown = |row: [String; N]| {
        row.into_iter().zip(headings).filter(|(_, heading)| !hidden.contains(heading)).map(|(cell, _)| cell).collect()
    };
    let first = headings.map(|heading| style(heading).bold().to_string());
    let rows = std::iter::once(first).chain(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    columns(rows.map(shown).collect::<Vec<Vec<_>>>())
}

/// The columns to hide: that of the node, unless some row has one.
pub(crate) fn unless_in_cluster<'a>(mut nodes: impl Iterator<Item = &'a Option<String>>) -> Vec<&'static str> {
    Vec::from_iter(nodes.all(Option::is_none).then_some("NODE"))
}

/// A label and a value on each line. Those with no value are left out.
pub(crate) fn key_values<'a>(rows: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let row = |(label, value): (&str, Option<String>)| Some([style(label).bold().to_string(), one_line(&value?)]);
    columns(rows.into_iter().filter_map(row).collect())
}

fn columns<Row: AsRef<[String]>>(rows: Vec<Row>) -> String {
    let widths = Vec::from_iter((0..rows.first().map_or(0, |row| row.as_ref().len())).map(|column| {
        let widths = rows.iter().map(|row| measure_text_width(&row.as_ref()[column]));
        widths.filter(|&width| width <= MAX_COLUMN).max().unwrap_or(0)
    }));
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.as_ref().iter().zip(&widths) {
            text += cell;
            text += &" ".repeat(width.saturating_sub(measure_text_width(cell)) + 2);
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_quoted_only_when_something_in_it_would_not_show() {
        assert_eq!(["plug-7", "küche/温度", "it's"].map(name), ["plug-7", "küche/温度", "it's"]);
        assert_eq!(["", "-", "a ", "a\"b"].map(name), [r#""""#, r#""-""#, r#""a ""#, r#""a\"b""#]);
        assert_eq!(["\x1b[2J", "a\nb", "\u{202e}a"].map(name), [r#""\u{1b}[2J""#, r#""a\nb""#, r#""\u{202e}a""#]);
    }

    #[test]
    fn columns_line_up_by_display_width_and_a_long_cell_sticks_out() {
        let long = "x".repeat(MAX_COLUMN + 1);
        let rows = ["温度", "abc", &long].map(|first| [first.to_owned(), "1".to_owned()]);

        assert_eq!(columns(rows.into()), format!("温度  1\nabc   1\n{long}  1\n"));
    }
}
