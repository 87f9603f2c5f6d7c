//! Start-up, the loops that host the shards and the store, reload and logging.
//!
//! [`driver`] is what the simulation runs too. [`threads`] gives it real threads, sockets and clocks.

mod clock;
pub(crate) mod driver;
mod error;
mod hub;
mod listeners;
pub(crate) mod logging;
mod premises;
mod process;
mod reload;
mod reset;
mod settings;
pub(crate) mod systemd;
mod threads;
mod watch;

pub(crate) use clock::SystemClock;
pub(crate) use driver::{Reply, ShardCommand, StoreCommand, Watchdog};
pub(crate) use error::Cause;
pub(crate) use hub::Hub;
pub(crate) use listeners::{bound_addresses, first_port, joined};
pub(crate) use premises::Premises;
pub(crate) use process::{PidFile, become_user};
pub(crate) use reload::Reloader;
pub(crate) use settings::{prepare, warnings};
pub(crate) use threads::Server;
pub(crate) use watch::{POLL_INTERVAL, Watcher};
