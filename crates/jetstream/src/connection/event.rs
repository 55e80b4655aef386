//! What an embedding program is told of its connection. `nats-sink` re-exports and promises it.

/// An event that does not fit in the queue is dropped.
pub type EventSender = tokio::sync::mpsc::Sender<ConnectionEvent>;

/// Something that happened to the connection to NATS. No text here holds a login.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionEvent {
    /// The first connection is made.
    #[non_exhaustive]
    Connected {
        /// The server, as the log names it.
        server: String,
    },
    /// The connection is lost.
    #[non_exhaustive]
    Disconnected {
        /// The server that it was with.
        server: String,
    },
    /// It is made again.
    #[non_exhaustive]
    Reconnected {
        /// The server that it is with now.
        server: String,
    },
    /// The server is about to shut down.
    LameDuck,
    /// Servers have joined the cluster.
    #[non_exhaustive]
    ServersDiscovered {
        /// How many.
        count: usize,
    },
    /// An attempt to connect failed, the server reported an error, or deliveries overflowed.
    #[non_exhaustive]
    Error {
        /// The line for the log.
        reason: String,
    },
    /// The connection has ended for good, as it does at the end of a run.
    Closed,
}
