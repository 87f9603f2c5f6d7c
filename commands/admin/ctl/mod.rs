//! `rusquitto ctl`.

mod backup;
mod bridges;
mod clients;
mod drain;
mod nodes;
mod realms;
mod reload;
mod status;
mod topics;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

use super::api::ApiArgs;
use crate::shared::failure::Failure;

const EXAMPLES: &str = "\
On the broker's own machine this needs no set-up, as the broker's user or root.

Examples:
  rusquitto ctl status                      Clients, traffic, drops and each shard's delay
  rusquitto ctl clients --offline           The sessions whose clients are away
  rusquitto ctl client plug-7               One client, and why it last disconnected
  rusquitto ctl kick plug-7 -p 1885         Close its connection, on the broker with that MQTT port
  rusquitto ctl trace --client plug-7       Follow its packets and messages
  rusquitto ctl topics 'home/#'             Retained messages there, with their age and publisher
  rusquitto ctl groups                      The shared groups, and what waits for each
  rusquitto ctl nodes                       The nodes of its cluster, and how each is
  rusquitto ctl realm create demo --ttl 2h  Make a tenant that ends by itself
  rusquitto ctl reload --dry-run            Whom the files on disk would disconnect or cut off
  rusquitto ctl drain --over 2m             Stop being ready, and move the clients away
  rusquitto ctl backup store.bak            Copy the store while the broker runs
  RUSQUITTO_TOKEN=... rusquitto ctl clients --json --api https://mqtt.example.com:8083";

/// Operate a running broker
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Show clients, traffic, queues, drops and each shard's delay
    #[command(after_help = "Examples:\n  rusquitto ctl status\n  rusquitto ctl status --json | jq .clients.connected")]
    Status,
    /// List the sessions, connected or not
    #[command(after_help = "Examples:\n  rusquitto ctl clients\n  rusquitto ctl clients --prefix plug- --offline")]
    Clients(clients::Selection),
    /// Show a client's address, user, subscriptions, queue and drops, and why it last disconnected
    #[command(after_help = "Examples:\n  rusquitto ctl client plug-7\n  rusquitto ctl client plug-7 --realm acme")]
    Client(clients::ClientName),
    /// Close a client's connection; its will is published, and it may connect again
    #[command(after_help = "Examples:\n  rusquitto ctl kick plug-7")]
    Kick(clients::ClientName),
    /// Close a client's connection and delete its session, with its subscriptions and queue
    #[command(after_help = "Examples:\n  rusquitto ctl forget plug-7")]
    Forget(clients::ClientName),
    /// Follow a client or a filter live: packets, refusals and each message's fate
    #[command(after_help = trace::EXAMPLES)]
    Trace(trace::Args),
    /// Show the tree of topics, or find and clear stale retained messages
    #[command(after_help = topics::EXAMPLES)]
    Topics(topics::Args),
    /// List the shared groups, with their members and backlogs
    #[command(after_help = "Examples:\n  rusquitto ctl groups\n  rusquitto ctl groups --realm acme --json")]
    Groups {
        /// Only those in this realm
        #[arg(long)]
        realm: Option<String>,
    },
    /// List the bridges and webhooks, each with its state, backlog and last error
    #[command(
        after_help = "Examples:\n  rusquitto ctl bridges\n  rusquitto ctl bridges --json | jq .bridges[].queued_messages"
    )]
    Bridges,
    /// List the nodes of the cluster, and those that have gone
    ///
    /// Any node answers the other commands for the whole cluster, except drain, and warns of a node that is silent.
    #[command(after_help = "Examples:\n  rusquitto ctl nodes\n  rusquitto ctl nodes --json | jq .nodes[].name")]
    Nodes,
    /// List the realms in use
    #[command(after_help = "Examples:\n  rusquitto ctl realms")]
    Realms,
    /// Make, renew or delete a realm
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  rusquitto ctl realm create demo --ttl 2h\n  rusquitto ctl realm delete demo")]
    Realm(realms::Action),
    /// Read the settings again, and say whether they were taken
    #[command(after_help = "Examples:\n  rusquitto ctl reload\n  rusquitto ctl reload --dry-run")]
    Reload {
        /// Say whom the files on disk would disconnect or cut off, and change nothing
        ///
        /// Set server.auto_reload = false first, or the broker takes a changed file by itself within a second.
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop being ready, refuse new clients, and disconnect the others at an even pace
    #[command(after_help = drain::EXAMPLES)]
    Drain(drain::Args),
    /// Write a consistent copy of the store
    #[command(after_help = backup::EXAMPLES)]
    Backup {
        /// Replaced only once the copy is whole; - is stdout
        file: PathBuf,
    },
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let api = args.api.open()?;
    match &args.action {
        Action::Status => api.show(("GET", "/api/status", ""), status::render),
        Action::Clients(selection) => clients::list(&api, selection),
        Action::Client(client_name) => clients::show(&api, client_name),
        Action::Kick(client_name) => clients::end(&api, client_name, false),
        Action::Forget(client_name) => clients::end(&api, client_name, true),
        Action::Trace(args) => trace::run(&api, args),
        Action::Topics(args) => topics::run(&api, args),
        Action::Groups { realm } => super::groups::list(&api, realm.as_deref()),
        Action::Bridges => api.show(("GET", "/api/bridges", ""), bridges::render),
        Action::Nodes => api.show(("GET", "/api/nodes", ""), nodes::render),
        Action::Realms => realms::list(&api),
        Action::Realm(action) => realms::run(&api, action),
        Action::Reload { dry_run: false } => api.show(("POST", "/api/reload", ""), reload::render),
        Action::Reload { dry_run: true } => api.show(("POST", "/api/reload?dry_run=true", ""), reload::render_dry_run),
        Action::Drain(args) => drain::run(&api, args),
        Action::Backup { file } => backup::run(&api, file),
    }?;
    Ok(ExitCode::SUCCESS)
}
