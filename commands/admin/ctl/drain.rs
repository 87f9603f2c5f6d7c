//! `ctl drain`.

use std::thread;
use std::time::Duration;

use serde::Deserialize;

use crate::admin::api::{Api, target};
use crate::admin::table::counted;
use crate::shared::failure::Failure;
use crate::shared::values::duration;

const ROUTE: &str = "/api/drain";
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) const EXAMPLES: &str = "\
Examples:
  rusquitto ctl drain                    Move the clients away within 30 seconds
  rusquitto ctl drain --over 5m --wait   Take five minutes, and return when the last has gone
  rusquitto ctl drain --cancel           Let clients in again";

#[derive(clap::Args)]
pub(super) struct Args {
    /// How long it takes to disconnect them all, up to a day [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    over: Option<Duration>,
    /// Return only when the last client has gone
    #[arg(long)]
    wait: bool,
    /// End a drain, and be ready again
    #[arg(long, conflicts_with_all = ["over", "wait"])]
    cancel: bool,
}

#[derive(Deserialize)]
struct Progress {
    /// `None` unless it is draining.
    clients: Option<u64>,
}

pub(super) fn run(api: &Api, args: &Args) -> Result<(), Failure> {
    if args.cancel {
        return api.show(("DELETE", ROUTE, ""), render);
    }
    let seconds = args.over.map(|over| over.as_secs_f64().to_string());
    let begin = target(ROUTE, None, &[("over", seconds.as_deref())]);
    if !args.wait {
        return api.show(("POST", &begin, ""), render);
    }
    let mut progress: Progress = api.ask("POST", &begin)?;
    while let Some(1..) = progress.clients {
        thread::sleep(POLL_INTERVAL);
        progress = api.ask("GET", ROUTE)?;
    }
    if progress.clients.is_none() {
        return Err(Failure::new("the drain was cancelled before the last client had gone").remedy("run it again"));
    }
    api.show(("GET", ROUTE, ""), render)
}

fn render(progress: Progress) -> String {
    match progress.clients {
        None => "ready for clients\n".into(),
        Some(0) => "drained; new clients are refused until a restart or `ctl drain --cancel`\n".into(),
        Some(left) => format!("draining; {} still to go\n", counted(left, "client")),
    }
}
