//! `rusquitto dashboard`.

use std::io::{self, Write};
use std::process::ExitCode;

use rusquitto::{ApiClient, ApiError, Dashboard};

use super::api::DEFAULT_PORT;
use crate::shared::failure::Failure;

const EXAMPLES: &str = "\
The address holds a token that is made for this run, so keep it to yourself. A broker with [http]
enabled serves the same page at /, and asks for http.admin_token or http.read_token.

Examples:
  rusquitto dashboard                 Print an address to open, for the broker on port 1883
  rusquitto dashboard -p 1885         For the broker on that port
  rusquitto dashboard --read-only     The page can look, but not publish, clear or kick
  rusquitto dashboard --listen 8080   On a fixed port, as for: ssh -L 8080:localhost:8080 HOST";

/// See a local broker, its topics and its clients in a browser
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The MQTT port of a broker on this machine
    #[arg(short, long, default_value_t = DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Serve the page on this port of 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "PORT")]
    listen: Option<u16>,
    /// Refuse whatever would change something
    #[arg(long)]
    read_only: bool,
}

pub(crate) fn run(&Args { port, listen, read_only }: &Args) -> Result<ExitCode, Failure> {
    ApiClient::local(port).call("GET", "/api/access", "", &mut io::sink()).map_err(|error| match error {
        ApiError::Refused { status: 404, .. } => Failure::new(format!("the broker on port {port} has no dashboard"))
            .remedy("it is an older release; restart it with this one"),
        other => Failure::new(other),
    })?;
    let listen = listen.unwrap_or(0);
    let dashboard = Dashboard::bind(port, listen, read_only).map_err(|error| {
        Failure::new(format!("cannot listen on 127.0.0.1:{listen}: {error}"))
            .remedy("give --listen another port, or leave it out for a free one")
    })?;
    writeln!(io::stdout(), "{}", dashboard.url())?;
    let _ = writeln!(io::stderr(), "Open that address in a browser. It works until you press Ctrl-C.");
    dashboard.run().map_err(|error| Failure::new(format!("cannot serve the dashboard: {error}")))?;
    Ok(ExitCode::SUCCESS)
}
