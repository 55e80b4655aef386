//! One HTTP/1.1 connection.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::driver::Driver;
use super::with_causes;

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    driver: Driver,
}

impl Connection {
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, String> {
        // Names are not case-sensitive, but simple receivers look for `Idempotency-Key`.
        let handshake = Builder::new()
            .title_case_headers(true)
            .handshake(TokioIo::new(stream));
        let (sender, socket) = handshake.await.map_err(|error| with_causes(&error))?;
        let driver = Driver::new(socket);
        Ok(Self { sender, driver })
    }

    pub fn end_after_silence(&mut self, limit: Option<Duration>) {
        self.driver.longest_silence = limit;
    }

    /// Why a request failed.
    pub fn explain(&self, error: &hyper::Error) -> String {
        if self.driver.fell_silent {
            "the connection fell silent".into()
        } else {
            with_causes(error)
        }
    }

    pub fn is_open(&self) -> bool {
        self.driver.is_open()
    }

    pub async fn send(&mut self, request: Request<Bytes>) -> hyper::Result<Response<Incoming>> {
        self.driver.drive(self.sender.ready()).await?;
        let answer = self.sender.send_request(request.map(Full::new));
        self.driver.drive(answer).await
    }

    pub async fn read(&mut self, body: Incoming, max_bytes: usize) -> Result<Bytes, String> {
        let whole = Limited::new(body, max_bytes).collect();
        match self.driver.drive(whole).await {
            _ if self.driver.fell_silent => Err("fell silent".into()),
            Ok(whole) => Ok(whole.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(format!("is longer than {max_bytes} bytes"))
            }
            Err(error) => Err(format!("broke off: {}", with_causes(&*error))),
        }
    }
}
