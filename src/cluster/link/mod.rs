//! Byte streams between nodes, over messages that may be lost, late or repeated. Nothing here does I/O.

mod frame;

mod channel;
mod endpoint;

mod exchange;

mod pipe;

#[cfg(test)]
mod tests;

pub(crate) use endpoint::End;
pub(crate) use exchange::Exchange;
pub(crate) use frame::Service;
pub(crate) use pipe::Pipe;
