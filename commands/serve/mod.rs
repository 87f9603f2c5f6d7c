//! `rusquitto serve`, and the commands that write its files: `config`, `import` and `passwd`.

pub(crate) mod config;
pub(crate) mod import;
pub(crate) mod passwd;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use rusquitto::ServeOptions;

use crate::shared::failure::Failure;

const EXAMPLES: &str = "\
Examples:
  rusquitto serve                              Run on localhost:1883, with WebSocket on 1884
  rusquitto serve --set server.bind=0.0.0.0    Let other machines connect
  rusquitto serve broker.toml                  Use a settings file, and follow changes to it
  rusquitto serve broker.toml --check          Check that file and those it names
  rusquitto serve -c mosquitto.conf            Take Mosquitto's place, on its settings and data

--set limits.max_qos=1 beats RUSQUITTO__LIMITS__MAX_QOS=1, which beats the file.
`rusquitto config` prints every setting.";

/// Run the broker
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A TOML settings file; without one, the defaults apply
    #[arg(value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,

    /// Run on a mosquitto.conf, with Mosquitto's defaults
    #[arg(short = 'c', long, value_name = "FILE", conflicts_with = "config", value_hint = ValueHint::FilePath)]
    config_file: Option<PathBuf>,

    /// As in Mosquitto: listen on this port of localhost, unless -c names a listener; repeatable
    #[arg(short, long, conflicts_with = "config")]
    port: Vec<u16>,

    /// Log in detail; short for --set logging.level=debug
    #[arg(short, long)]
    verbose: bool,

    /// Log nothing; short for --set logging.level=off
    #[arg(short, long)]
    quiet: bool,

    /// Check the settings and the files that they name, then exit
    #[arg(long, alias = "test-config")]
    check: bool,

    /// Override one setting; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut options = ServeOptions::default();
    options.mosquitto = args.config_file.is_some() || !args.port.is_empty();
    options.file = args.config.or(args.config_file);
    options.ports = args.port;
    let level = args.quiet.then_some("off").or(args.verbose.then_some("debug"));
    options.overrides = level.map(|level| format!("logging.level={level}")).into_iter().chain(args.set).collect();
    options.check = args.check;
    rusquitto::serve(options)?;
    if args.check {
        writeln!(io::stdout(), "the settings are valid")?;
    }
    Ok(ExitCode::SUCCESS)
}
