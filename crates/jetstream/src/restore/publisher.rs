//! Publishes many messages ahead of their receipts, and checks that each got the sequence meant.

use std::collections::VecDeque;
use std::time::Duration;

use async_nats::{HeaderMap, Message, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use nats_sink_model::record::Reason;
use serde::Deserialize;
use tokio::time::timeout;

use crate::api::{Api, ApiError, read_answer};

/// Far below the queue of a stream, beyond which a server drops messages.
const MOST_MESSAGES_AHEAD: usize = 2000;
const MOST_BYTES_AHEAD: usize = 8 << 20;
const LARGEST_HEADERS_BYTES: usize = u16::MAX as usize;
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(30);
const LAST_RECEIPTS_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Publisher {
    api: Api,
    ingress: String,
    inbox: String,
    receipts: Subscriber,
    most_ahead: usize,
    confirmed_through: u64,
    /// The size of each message after that.
    unconfirmed: VecDeque<usize>,
    unconfirmed_bytes: usize,
    is_out_of_order: bool,
}

#[derive(Deserialize)]
struct Receipt {
    seq: u64,
    #[serde(default)]
    duplicate: bool,
}

impl Publisher {
    /// `last` is the stream's last sequence. A careful one waits for each receipt.
    pub async fn open(
        api: &Api,
        ingress: &str,
        last: u64,
        is_careful: bool,
    ) -> Result<Self, Reason> {
        let inbox = api.client().new_inbox();
        let receipts = api.client().subscribe(format!("{inbox}.*")).await;
        Ok(Self {
            api: api.clone(),
            ingress: ingress.to_owned(),
            inbox,
            receipts: receipts.map_err(Reason::new)?,
            most_ahead: if is_careful { 1 } else { MOST_MESSAGES_AHEAD },
            confirmed_through: last,
            unconfirmed: VecDeque::new(),
            unconfirmed_bytes: 0,
            is_out_of_order: false,
        })
    }

    pub fn sent_through(&self) -> u64 {
        self.confirmed_through + self.unconfirmed.len() as u64
    }

    pub async fn send(
        &mut self,
        subject: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<(), Reason> {
        let position = self.sent_through() + 1;
        let size_bytes = self.size_within_limits(position, &headers, &body)?;
        while self.unconfirmed.len() >= self.most_ahead || self.unconfirmed_bytes > MOST_BYTES_AHEAD
        {
            self.confirm_next().await?;
        }
        let subject = format!("{}.{subject}", self.ingress);
        let reply = format!("{}.{position}", self.inbox);
        let client = self.api.client();
        let sent = client.publish_with_reply_and_headers(subject, reply, headers, body);
        let sent = timeout(RECEIPT_TIMEOUT, sent).await;
        let sent = sent.map_err(|_| ApiError::TimedOut);
        sent.and_then(|sent| sent.map_err(ApiError::other))
            .map_err(|error| not_stored(position, &error))?;
        self.unconfirmed.push_back(size_bytes);
        self.unconfirmed_bytes += size_bytes;
        Ok(())
    }

    pub async fn confirm_all(&mut self) -> Result<(), Reason> {
        while !self.unconfirmed.is_empty() {
            self.confirm_next().await?;
        }
        Ok(())
    }

    /// After a failure, reads the receipts that are still to come.
    pub async fn ends_out_of_order(&mut self) -> bool {
        while !self.unconfirmed.is_empty()
            && let Ok(Some(answer)) = timeout(LAST_RECEIPTS_TIMEOUT, self.receipts.next()).await
        {
            drop(self.judge(&answer));
        }
        self.is_out_of_order
    }

    /// Asked first, because the server would refuse this one and store the next in its place.
    fn size_within_limits(
        &self,
        position: u64,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<usize, Reason> {
        let lines = headers.iter().flat_map(|(name, values)| {
            let name: &str = name.as_ref();
            values.iter().map(move |it| name.len() + it.as_str().len())
        });
        let line_bytes: usize = lines.map(|text| text + ": \r\n".len()).sum();
        let header_bytes = line_bytes + "NATS/1.0\r\n\r\n".len();
        let (size, most) = (header_bytes + body.len(), self.api.client().max_payload());
        let problem = if header_bytes > LARGEST_HEADERS_BYTES {
            "its headers and those of the restore exceed the 64 KiB that a stream stores".to_owned()
        } else if size > most {
            format!(
                "with the headers of the restore it has {size} bytes. Raise the server's \
                 max_payload, which is {most}"
            )
        } else {
            return Ok(size);
        };
        Err(not_stored(position, &ApiError::other(problem)))
    }

    async fn confirm_next(&mut self) -> Result<(), Reason> {
        let silence = match timeout(RECEIPT_TIMEOUT, self.receipts.next()).await {
            Ok(Some(answer)) => return self.judge(&answer),
            Ok(None) => ApiError::other("the connection was lost"),
            Err(_) => ApiError::TimedOut,
        };
        Err(not_stored(self.confirmed_through + 1, &silence))
    }

    /// A message in its place proves that all before it are in theirs.
    fn judge(&mut self, answer: &Message) -> Result<(), Reason> {
        let position = answer.subject.rsplit('.').next();
        let position = position.and_then(|it| it.parse().ok()).unwrap_or(0);
        let receipt = match answer.status {
            Some(status) if !status.is_success() => Err(ApiError::other(
                "the stream no longer listens, as when another restore has taken it over",
            )),
            _ => read_answer::<Receipt>(answer),
        };
        let problem = match receipt.map_err(|error| not_stored(position, &error))? {
            Receipt { duplicate, .. } if duplicate => {
                "the server still knew its Nats-Msg-Id".into()
            }
            Receipt { seq, .. } if seq != position => {
                self.is_out_of_order = true;
                format!("the server gave it sequence {seq}")
            }
            _ => {
                while self.confirmed_through < position
                    && let Some(size_bytes) = self.unconfirmed.pop_front()
                {
                    self.unconfirmed_bytes -= size_bytes;
                    self.confirmed_through += 1;
                }
                return Ok(());
            }
        };
        Err(not_stored(position, &ApiError::other(problem)))
    }
}

fn not_stored(position: u64, error: &ApiError) -> Reason {
    format!("cannot store the message for sequence {position}: {error}").into()
}
