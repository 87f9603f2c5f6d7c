//! Times as people type them and read them, in the local zone.

use std::time::Duration;

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use crate::shared::values::duration;

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;

/// Milliseconds since the Unix epoch. `14:02` stands for that whole minute, and a date for its day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub start: u64,
    pub length: u64,
}

/// For clap.
pub(crate) fn moment(text: &str) -> Result<Moment, String> {
    read(text.trim(), &ZonedDateTime::now()).ok_or_else(|| {
        "give a time such as 14:02, 2:02pm, \"yesterday 14:02\" or \"2026-03-01 14:02:30\", or how long ago, such as 2h".into()
    })
}

/// The same, but a number alone is a time of day and not a number of seconds.
pub(crate) fn clock_moment(text: &str) -> Result<Moment, String> {
    moment(&with_colon(text.trim()))
}

fn with_colon(text: &str) -> String {
    match text.len() {
        _ if text.parse::<f64>().is_err() || (text.len() >= 10 && !text.contains('.')) => text.into(),
        _ if text.contains('.') => text.replace('.', ":"),
        length @ (3 | 4) => format!("{}:{}", &text[..length - 2], &text[length - 2..]),
        _ => format!("{text}:00"),
    }
}

fn read(text: &str, now: &ZonedDateTime) -> Option<Moment> {
    let at = |time: Timestamp, length| Some(Moment { start: time.as_millisecond().try_into().ok()?, length });
    let lower = text.to_lowercase();
    // As the API and `date +%s` give them.
    match text.parse::<u64>() {
        Ok(start) if text.len() == 13 => return Some(Moment { start, length: 1 }),
        Ok(seconds) if text.len() == 10 => return Some(Moment { start: seconds * SECOND, length: SECOND }),
        _ => {}
    }
    let ago = if lower == "now" { Ok(Duration::ZERO) } else { duration(lower.trim_end_matches("ago").trim()) };
    if let Ok(ago) = ago {
        let now = u64::try_from(now.timestamp().as_millisecond()).ok()?;
        return Some(Moment { start: now.saturating_sub(ago.as_millis() as u64), length: 0 });
    }
    if let Ok(exact) = text.parse() {
        return at(exact, SECOND);
    }
    let (lower, zone) = match lower.strip_suffix("utc").or(lower.strip_suffix('z')) {
        Some(rest) => (rest.trim_end(), TimeZone::UTC),
        None => (&*lower, now.time_zone().clone()),
    };
    let local = now.timestamp().to_zoned_datetime(zone.clone());
    let (first, rest) = match lower.split_at_checked(10) {
        Some((date, rest)) if rest.starts_with('t') && date.parse::<Date>().is_ok() => (date, &rest[1..]),
        _ => lower.split_once([' ', ',']).unwrap_or((lower, "")),
    };
    let (date, clock) = day(first, local.date()).map_or((None, lower), |date| (Some(date), rest.trim()));
    let clock = clock.strip_prefix("at ").unwrap_or(clock);
    let in_zone = |date: Date, time| Some(date.to_datetime(time).to_zoned_datetime(zone.clone()).ok()?.timestamp());
    if let (Some(date), "") = (date, clock) {
        // A day on which the clocks change does not have 24 hours.
        let (start, end) = (in_zone(date, Time::midnight())?, in_zone(date.tomorrow().ok()?, Time::midnight())?);
        return at(start, start.duration_until(end).as_millis() as u64);
    }
    let (time, length) = time_of_day(&clock.replace(' ', ""))?;
    // A time of day alone is the last one that has come.
    let date = date.or_else(|| if time > local.time() { local.date().yesterday().ok() } else { Some(local.date()) })?;
    at(in_zone(date, time)?, length)
}

fn day(word: &str, today: Date) -> Option<Date> {
    const WEEK: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    match (word, WEEK.iter().position(|name| word.len() >= 3 && name.starts_with(word))) {
        ("today", _) => Some(today),
        ("yesterday", _) => today.yesterday().ok(),
        (_, Some(number)) => {
            let weekday = Weekday::from_monday_zero_offset(number as i8).ok()?;
            today.checked_sub(today.weekday().since(weekday).days()).ok()
        }
        _ => word.parse().ok(),
    }
}

fn time_of_day(text: &str) -> Option<(Time, u64)> {
    let formats =
        [("%H:%M", MINUTE), ("%H:%M:%S%.f", SECOND), ("%I:%M%p", MINUTE), ("%I:%M:%S%p", SECOND), ("%I%p", MINUTE)];
    formats.into_iter().find_map(|(format, length)| Some((Time::strptime(format, text).ok()?, length)))
}

/// In the local zone, by a `strftime` format.
pub(crate) fn local(millis: u64, format: &str) -> String {
    let time = Timestamp::from_millisecond(millis as i64).map(|time| time.to_zoned_datetime(TimeZone::system()));
    time.map_or_else(|_| millis.to_string(), |time| time.strftime(format).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;

    #[test]
    fn a_date_lasts_until_the_next_midnight_when_the_clocks_change() {
        let now = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());

        let lengths = ["2026-03-29", "2026-06-01", "2026-10-25"].map(|date| read(date, &now).unwrap().length);

        assert_eq!(lengths, [DAY - HOUR, DAY, DAY + HOUR]);
    }

    #[test]
    fn a_time_is_read_as_people_type_it() {
        // A Wednesday, two hours ahead of UTC.
        let now = "2026-03-04T10:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(2)));
        for (text, utc, length) in [
            ("11:30", "04T09:30:00", MINUTE),
            ("9:05:07", "04T07:05:07", SECOND),
            ("14:02", "03T12:02:00", MINUTE),
            ("2:02 PM", "03T12:02:00", MINUTE),
            ("9am", "04T07:00:00", MINUTE),
            ("Yesterday at 08:00", "03T06:00:00", MINUTE),
            ("today", "03T22:00:00", DAY),
            ("mon 14:02", "02T12:02:00", MINUTE),
            ("2026-03-01", "28T22:00:00", DAY),
            ("2026-03-02 14:02:30", "02T12:02:30", SECOND),
            ("2026-03-02T14:02", "02T12:02:00", MINUTE),
            ("2026-03-02T14:02:03-01:00", "02T15:02:03", SECOND),
            ("09:15 UTC", "04T09:15:00", MINUTE),
            ("90m", "04T08:30:00", 0),
            ("2 hours ago", "04T08:00:00", 0),
            ("1772618400000", "04T10:00:00", 1),
        ] {
            let month = if utc.starts_with("28") { 2 } else { 3 };
            let start = format!("2026-0{month}-{utc}Z").parse::<Timestamp>().unwrap().as_millisecond() as u64;
            assert_eq!(read(text, &now), Some(Moment { start, length }), "{text}");
        }
        for text in ["", "25:00", "soon", "yesterday-ish", "1969-01-01", "ü123456789t"] {
            assert_eq!(read(text, &now), None, "{text}");
        }
        assert_eq!(
            ["14.02", "1402", "930", "14", "2h", "1772618400"].map(with_colon),
            ["14:02", "14:02", "9:30", "14:00", "2h", "1772618400"]
        );
    }
}
