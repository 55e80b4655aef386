//! Sends lines as datagrams. Nobody answers, so success means only that they left.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::net::{UdpSocket, UnixDatagram, lookup_host};

use super::{Common, Sent, Verdict, send_each};

nats_sink_model::choice! { pub enum Transport { Udp = "udp", Unixgram = "unixgram" } }

pub enum Socket {
    Udp(String, u16),
    Unix(String),
}

pub struct Datagrams {
    pub socket: Socket,
    pub lines: Vec<String>,
    /// The setting that limits a line's bytes, and its value.
    pub limit: (&'static str, usize),
    /// What the summary calls them.
    pub unit: &'static str,
}

enum Open {
    Udp(UdpSocket, std::net::SocketAddr),
    Unix(UnixDatagram),
}

impl Socket {
    async fn open(&self) -> io::Result<Open> {
        match self {
            Self::Udp(host, port) => {
                // Agents often listen at 127.0.0.1 alone, while `localhost` gives ::1 first.
                let found = lookup_host((host.trim_matches(['[', ']']), *port)).await?;
                let address = found.min_by_key(|address| address.is_ipv6());
                let address = address.ok_or_else(|| io::Error::other("the host has no address"))?;
                let any: IpAddr = if address.is_ipv6() {
                    Ipv6Addr::UNSPECIFIED.into()
                } else {
                    Ipv4Addr::UNSPECIFIED.into()
                };
                Ok(Open::Udp(UdpSocket::bind((any, 0)).await?, address))
            }
            Self::Unix(path) => {
                let socket = UnixDatagram::unbound()?;
                socket.connect(path)?;
                Ok(Open::Unix(socket))
            }
        }
    }

    /// `kept` is left empty after a failure, so that a retry reaches a receiver that has restarted.
    async fn send(&self, kept: &mut Option<Open>, line: &str) -> io::Result<()> {
        let open = match kept.take() {
            Some(open) => open,
            None => self.open().await?,
        };
        match &open {
            Open::Udp(socket, address) => socket.send_to(line.as_bytes(), address).await?,
            Open::Unix(socket) => socket.send(line.as_bytes()).await?,
        };
        *kept = Some(open);
        Ok(())
    }
}

impl Datagrams {
    pub(super) async fn send(&self, common: Common) -> Sent {
        let mut kept = None;
        let send = async |line: &String| {
            let sending = tokio::time::timeout(common.timeout, self.socket.send(&mut kept, line));
            match sending
                .await
                .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            {
                Ok(()) => Verdict::Accepted,
                Err(error) => {
                    Verdict::Retry(format!("cannot send: {error}").into(), Duration::ZERO)
                }
            }
        };
        send_each(&self.lines, common, send).await
    }
}
