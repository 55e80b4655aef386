//! The only place where the right to acknowledge a message is made.

/// The claim on one delivery. It cannot be cloned, and dropping it sends nothing.
#[derive(Debug)]
pub struct Ticket {
    address: String,
}

impl Ticket {
    /// `address` is whatever the source needs to answer this delivery.
    pub fn new(address: String) -> Self {
        Self { address }
    }

    pub fn address(&self) -> &str {
        &self.address
    }
}

/// Why a message may be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Committed,
    DeadLettered,
    Ignored,
}

/// A ticket with its proof.
#[derive(Debug)]
pub struct Settled {
    ticket: Ticket,
    proof: Proof,
}

impl Settled {
    pub fn proof(&self) -> Proof {
        self.proof
    }

    pub fn into_address(self) -> String {
        self.ticket.address
    }
}
