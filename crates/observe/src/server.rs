//! A small read-only HTTP server, on a thread of its own so that it answers however busy we are.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

/// Beyond this the oldest is dropped, so that idle clients can use up neither our file descriptors
/// nor the place of a probe.
const MOST_CONNECTIONS: usize = 64;

pub struct Page {
    status: StatusCode,
    content_type: &'static str,
    text: String,
}

impl Page {
    pub fn plain(status: StatusCode, text: &str) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            text: format!("{text}\n"),
        }
    }

    pub fn metrics(text: String) -> Self {
        Self {
            status: StatusCode::OK,
            content_type: "text/plain; version=0.0.4; charset=utf-8",
            text,
        }
    }
}

/// Gives the page at a path, if there is one.
type Site = dyn Fn(&str) -> Option<Page> + Send + Sync;

/// Serves until it is dropped.
#[derive(Debug)]
pub struct Server {
    pub address: SocketAddr,
    _stop: oneshot::Sender<Infallible>,
}

impl Server {
    /// A client has `patience` for its one request.
    pub fn start(
        address: impl ToSocketAddrs,
        patience: Duration,
        site: impl Fn(&str) -> Option<Page> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (stop, stopped) = oneshot::channel();
        let serve = move || -> io::Result<()> {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            builder.enable_all().build()?.block_on(async {
                tokio::spawn(accept(
                    TcpListener::from_std(listener)?,
                    patience,
                    Arc::new(site),
                ));
                drop(stopped.await);
                Ok(())
            })
        };
        std::thread::Builder::new()
            .name("http".into())
            .spawn(move || {
                serve().unwrap_or_else(|error| tracing::error!("cannot serve {address}: {error}"));
            })?;
        Ok(Self {
            address,
            _stop: stop,
        })
    }
}

async fn accept(listener: TcpListener, patience: Duration, site: Arc<Site>) {
    let mut open = Vec::<tokio::task::JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if open.len() >= MOST_CONNECTIONS {
            open.remove(0).abort();
        }
        open.push(tokio::spawn(timeout(
            patience,
            converse(stream, site.clone()),
        )));
    }
}

async fn converse(stream: TcpStream, site: Arc<Site>) {
    let service = service_fn(|request| {
        let response = respond(request.method(), request.uri().path(), &*site);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut builder = http1::Builder::new();
    builder
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(32 << 10);
    // What a client does wrong is not worth a log line.
    drop(
        builder
            .serve_connection(TokioIo::new(stream), service)
            .await,
    );
}

fn respond(method: &Method, path: &str, site: &Site) -> Response<Full<Bytes>> {
    let page = match *method {
        Method::GET | Method::HEAD => {
            site(path).unwrap_or_else(|| Page::plain(StatusCode::NOT_FOUND, "not found"))
        }
        _ => Page::plain(StatusCode::METHOD_NOT_ALLOWED, "use GET"),
    };
    let mut response = Response::new(page.text.into());
    *response.status_mut() = page.status;
    let headers = [
        (CONTENT_TYPE, page.content_type),
        (CACHE_CONTROL, "no-store"),
        (ALLOW, "GET, HEAD"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
