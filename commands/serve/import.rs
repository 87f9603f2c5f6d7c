//! `rusquitto import`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use rusquitto::{Imported, ServeOptions};

use crate::shared::failure::Failure;

const EXAMPLES: &str = "\
Stop both brokers first, and run it as the user that `serve` will run as. FILE is only read.

Examples:
  rusquitto import /var/lib/mosquitto/mosquitto.db broker.toml
  rusquitto import copy.db -c /etc/mosquitto/mosquitto.conf
  rusquitto import store.bak --set persistence.enabled=true
  gunzip < store.bak.gz | rusquitto import /dev/stdin broker.toml";

/// Load a mosquitto.db, or a backup, into an empty store
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A mosquitto.db, or a file from `rusquitto ctl backup`
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// The broker's TOML settings, which name the store and the users
    #[arg(value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,

    /// A mosquitto.conf, in place of the TOML settings
    #[arg(short = 'c', long, value_name = "FILE", conflicts_with = "config", value_hint = ValueHint::FilePath)]
    config_file: Option<PathBuf>,

    /// Override one setting; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut settings = ServeOptions::default();
    settings.mosquitto = args.config_file.is_some();
    settings.file = args.config.or(args.config_file);
    settings.overrides = args.set;
    let Imported { dir, cluster, sessions, subscriptions, queued, retained, left_out, .. } =
        rusquitto::import(&args.file, &settings)?;
    let mut stdout = io::stdout().lock();
    writeln!(
        stdout,
        "imported into      {}",
        cluster.map_or(dir.display().to_string(), |it| format!("the cluster {it}"))
    )?;
    writeln!(stdout, "sessions           {sessions}")?;
    writeln!(stdout, "subscriptions      {subscriptions}")?;
    writeln!(stdout, "queued messages    {queued}")?;
    writeln!(stdout, "retained messages  {retained}")?;
    for kind in left_out {
        writeln!(stdout, "left out           {kind}")?;
    }
    Ok(ExitCode::SUCCESS)
}
