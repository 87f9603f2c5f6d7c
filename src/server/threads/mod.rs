//! The real host: a thread for each shard and one for the store or for a node's gateway.

mod gateway;
mod server;
mod shard;
mod start;
mod store;

pub(crate) use server::Server;

/// A dead peer would hang the rest. The binary aborts on any panic, but a program that embeds the broker may unwind.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}
