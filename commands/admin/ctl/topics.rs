//! `ctl topics`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admin::api::{Api, target};
use crate::admin::table::{counted, name, optional_name, short_duration, size, table};
use crate::shared::failure::Failure;
use crate::shared::values::duration;

pub(super) const EXAMPLES: &str = "\
Examples:
  rusquitto ctl topics                                       The whole tree
  rusquitto ctl topics 'home/#' --older-than 30d             The retained messages that have gone stale
  rusquitto ctl topics --from plug-7 --clear                 What clearing those of one client would delete
  rusquitto ctl topics 'old/#' --clear --yes                 Delete them without asking";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Which topics; those that begin with $ have to be named
    #[arg(default_value = "#")]
    filter: String,
    /// Only the retained messages that are at least this old
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    older_than: Option<Duration>,
    /// Only what this client id has published
    #[arg(long, value_name = "ID", alias = "publisher", allow_hyphen_values = true)]
    from: Option<String>,
    /// The realm [default: default]
    #[arg(long)]
    realm: Option<String>,
    /// List the retained messages among them, and delete those once that is confirmed
    #[arg(long)]
    clear: bool,
    /// Confirm it now
    #[arg(short, long, requires = "clear")]
    yes: bool,
}

#[derive(Deserialize)]
struct Topic {
    topic: String,
    retained: Option<Retained>,
    /// From the history.
    last_message: Option<LastMessage>,
}

#[derive(Deserialize)]
struct Retained {
    bytes: u64,
    publisher: Option<Publisher>,
}

#[derive(Deserialize)]
struct Publisher {
    client_id: String,
    time: u64,
}

#[derive(Deserialize)]
struct LastMessage {
    time: u64,
    from: Option<String>,
    bytes: u64,
}

#[derive(Deserialize)]
struct Status {
    history: Option<Value>,
}

#[derive(Deserialize)]
struct Recent {
    topics: Vec<Value>,
    more: bool,
    gaps: Vec<Value>,
}

fn now() -> u64 {
    Timestamp::now().as_millisecond() as u64
}

pub(super) fn run(api: &Api, args: &Args) -> Result<(), Failure> {
    let query = [("filter", Some(&*args.filter)), ("realm", args.realm.as_deref()), ("from", args.from.as_deref())];
    let before = args.older_than.map(|age| now().saturating_sub(age.as_millis() as u64).to_string());
    let retained =
        |method| api.pages(method, "/api/topics", &[&query[..], &[("before", before.as_deref())]].concat(), "topics");
    if args.yes {
        return show_cleared(api, retained("DELETE")?);
    }
    let mut topics = retained("GET")?;
    if !args.clear && before.is_none() && api.ask::<Status>("GET", "/api/status")?.history.is_some() {
        topics = with_recent(topics, api.ask("GET", &target("/api/history/topics", None, &query))?)?;
    }
    if !args.clear || topics.is_empty() {
        return api.show_list("topics", topics, render);
    }
    api.show_list("topics", topics.clone(), render)?;
    let which = messages(topics.len());
    if api.json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(writeln!(io::stderr(), "nothing has been deleted; add --yes to clear {which}")?);
    }
    write!(io::stderr(), "Clear {which}? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
        return Err(Failure::new("nothing has been deleted"));
    }
    let names = |topics: &[Value]| Vec::from_iter(topics.iter().map(|it| it["topic"].clone()));
    if names(&retained("GET")?) != names(&topics) {
        let changed = Failure::new("other topics match by now, so nothing has been deleted");
        return Err(changed.remedy("look again, or add --yes"));
    }
    show_cleared(api, retained("DELETE")?)
}

fn messages(number: usize) -> String {
    counted(number as u64, "retained message")
}

fn show_cleared(api: &Api, topics: Vec<Value>) -> Result<(), Failure> {
    api.show_list("topics", topics, |topics: Vec<Value>| format!("cleared {}\n", messages(topics.len())))
}

fn with_recent(retained: Vec<Value>, recent: Recent) -> Result<Vec<Value>, Failure> {
    if recent.more {
        writeln!(io::stderr(), "of the topics without a retained message, only the latest are shown; give a filter")?;
    }
    if !recent.gaps.is_empty() {
        writeln!(io::stderr(), "the history has gaps, so a topic's last message may not be recorded")?;
    }
    let key = |it: &Value| it["topic"].as_str().unwrap_or_default().to_owned();
    let mut all = BTreeMap::from_iter(retained.into_iter().map(|it| (key(&it), it)));
    for last in recent.topics {
        let topic = all.entry(key(&last)).or_insert_with(|| json!({ "topic": last["topic"], "retained": null }));
        topic["last_message"] = last;
    }
    Ok(all.into_values().collect())
}

/// Each topic is written in full, so that it can be copied and searched for, and is indented under those above it.
fn render(mut topics: Vec<Topic>) -> String {
    topics.sort_by(|a, b| a.topic.split('/').cmp(b.topic.split('/')));
    let (now, mut rows, mut above) = (now(), Vec::new(), Vec::<String>::new());
    for (index, Topic { topic, retained, last_message }) in topics.iter().enumerate() {
        above.retain(|prefix| topic.starts_with(prefix));
        let next = topics.get(index + 1).map_or("", |next| &next.topic);
        let shared = topic.match_indices('/').map(|(at, _)| &topic[..=at]).filter(|prefix| next.starts_with(prefix));
        for prefix in shared.skip(above.last().map_or(0, |last| last.matches('/').count())) {
            rows.push([
                " ".repeat(2 * above.len()) + &name(prefix),
                String::new(),
                String::new(),
                String::new(),
                String::new(),
            ]);
            above.push(prefix.into());
        }
        let (bytes, time, from) = match (retained, last_message) {
            (Some(Retained { bytes, publisher }), _) => {
                (*bytes, publisher.as_ref().map(|it| it.time), publisher.as_ref().map(|it| &*it.client_id))
            }
            (None, Some(last)) => (last.bytes, Some(last.time), last.from.as_deref()),
            (None, None) => continue,
        };
        let age = time.map_or_else(|| "-".into(), |time| short_duration(now.saturating_sub(time) / 1000));
        let kind = if retained.is_some() { "yes" } else { "no" };
        rows.push([" ".repeat(2 * above.len()) + &name(topic), kind.into(), size(bytes), age, optional_name(from)]);
    }
    table(["TOPIC", "RETAINED", "SIZE", "AGE", "PUBLISHER"], rows)
}
