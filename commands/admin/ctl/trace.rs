//! `ctl trace`.

use std::collections::HashMap;
use std::io::{self, Write};

use console::style;
use serde::Deserialize;

use crate::admin::api::{Api, target, warning_of};
use crate::admin::moment::local;
use crate::admin::table::{count, name, one_line, size};
use crate::shared::failure::Failure;

pub(super) const EXAMPLES: &str = "\
It runs until it is interrupted. Past about 20,000 lines a second it skips some, and says how many.

Examples:
  rusquitto ctl trace --client plug-7           Its packets, and what becomes of its messages
  rusquitto ctl trace -t 'home/#' --payloads    Each message there, and each recipient
  rusquitto ctl trace --client plug-7 --json";

/// How many messages keep their number, for the lines that follow.
const REMEMBERED: usize = 20_000;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only this client; it need not be connected yet
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    client: Option<String>,
    /// Only the messages whose topic matches this
    #[arg(short, long, value_name = "FILTER", allow_hyphen_values = true)]
    topic: Option<String>,
    /// Only in this realm [default: all]
    #[arg(long)]
    realm: Option<String>,
    /// Also show each payload, up to 4 KiB
    #[arg(long, alias = "payload")]
    payloads: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    time: u64,
    event: String,
    node: Option<String>,
    silent_nodes: Vec<String>,
    realm: Option<String>,
    client_id: String,
    user: Option<String>,
    address: Option<String>,
    message: Option<String>,
    topic: Option<String>,
    filter: Option<String>,
    reason: Option<String>,
    direction: String,
    packet: String,
    details: String,
    qos: u8,
    retain: bool,
    bytes: u64,
    fate: String,
    count: Option<u64>,
    payload: Option<String>,
    payload_base64: Option<String>,
}

pub(super) fn run(api: &Api, args: &Args) -> Result<(), Failure> {
    let query = [
        ("client", args.client.as_deref()),
        ("filter", args.topic.as_deref()),
        ("realm", args.realm.as_deref()),
        ("payloads", args.payloads.then_some("true")),
    ];
    let mut printer = Printer { json: api.json, unfinished: Vec::new(), messages: HashMap::new(), last_number: 0 };
    api.copy("GET", &target("/api/trace", None, &query), "", &mut printer)?;
    Err(Failure::new("the broker has ended the trace"))
}

struct Printer {
    json: bool,
    unfinished: Vec<u8>,
    /// By their ids: a short number, and the topic.
    messages: HashMap<String, (u64, String)>,
    last_number: u64,
}

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unfinished.extend_from_slice(bytes);
        let whole = self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let (lines, mut text) = (Vec::from_iter(self.unfinished.drain(..whole)), Vec::new());
        for json in lines.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() > 1) {
            let line: Line = serde_json::from_slice(json)?;
            match (line.event.as_str(), self.json) {
                ("tracing", _) => {
                    let note = style("tracing; Ctrl-C ends it").for_stderr().dim();
                    writeln!(io::stderr(), "{}{note}", warning_of(&line.silent_nodes))?;
                }
                (_, true) => text.extend_from_slice(json),
                (_, false) => writeln!(text, "{} {}", style(local(line.time, "%T%.3f")).dim(), self.tell(line))?,
            }
        }
        io::stdout().write_all(&text)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Printer {
    fn tell(&mut self, line: Line) -> String {
        let realm =
            line.realm.as_deref().filter(|realm| *realm != "default").map(|realm| format!(" in {}", name(realm)));
        let (client, message) = (name(&line.client_id) + &realm.unwrap_or_default(), self.message(&line));
        let origin = line.address.map(|address| format!(" from {address}")).unwrap_or_default()
            + &line.user.map(|user| format!(" as {}", name(&user))).unwrap_or_default();
        let filter = name(&line.filter.unwrap_or_default());
        let node = line.node.map(|node| format!("[{}] ", name(&node))).unwrap_or_default();
        let words = match line.event.as_str() {
            "node_silent" => "does not answer, so its lines are missing".into(),
            "node_answers" => "answers again".into(),
            "skipped" => format!("skipped {} lines", count(line.count.unwrap_or(0))),
            "packet" => {
                let details = if line.details.is_empty() { String::new() } else { format!(" ({})", line.details) };
                format!("{} {} {client}{details}", line.packet, if line.direction == "in" { "from" } else { "to" })
            }
            "received" => {
                let retained = if line.retain { ", retained" } else { "" };
                let (size, fate) = (size(line.bytes), line.fate.replace('_', " "));
                format!("{message}: PUBLISH from {client} (QoS {}, {size}{retained}), {fate}", line.qos)
            }
            "sent" | "denied" => format!("{message}: {} to {client}", line.event),
            "acknowledged" | "passed_on" => format!("{message}: {} by {client}", line.event.replace('_', " ")),
            "queued" | "expired" | "dropped" => format!("{message}: {} for {client}", line.event),
            "subscribed" => format!("{client} subscribed to {filter}"),
            "unsubscribed" => format!("{client} unsubscribed from {filter}"),
            "subscription_refused" => format!("{client} was refused a subscription to {filter}"),
            "session_ended" => format!("the session of {client} ended"),
            other => format!("{client} {other}{origin}"),
        };
        let reason = line.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let base64 = line.payload_base64.map(|text| format!(" base64:{text}"));
        one_line(
            &(node + &words + &reason + &line.payload.map(|text| format!(" {text:?}")).or(base64).unwrap_or_default()),
        )
    }

    /// Names what a line is about.
    fn message(&mut self, line: &Line) -> String {
        let topic = line.topic.as_deref().map(name);
        let Some(id) = &line.message else {
            return topic.unwrap_or_else(|| format!("{} messages", count(line.count.unwrap_or(1))));
        };
        if self.messages.len() >= REMEMBERED {
            self.messages.retain(|_, (number, _)| *number + (REMEMBERED / 2) as u64 > self.last_number);
        }
        let (number, topic) = self.messages.entry(id.clone()).or_insert_with(|| {
            self.last_number += 1;
            (self.last_number, topic.unwrap_or_else(|| "(an earlier message)".into()))
        });
        format!("#{number} {topic}")
    }
}
