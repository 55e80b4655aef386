//! The login of accounts with MySQL's `sha256_password`, which the driver lacks.
//!
//! The driver takes no open stream, but it does take a Unix socket. So it talks to a relay of ours,
//! which answers the server's challenge and from then on only carries bytes.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use mysql_async::consts::CapabilityFlags;
use mysql_async::{Conn, Error, Opts, OptsBuilder};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;

pub(super) const PLUGIN: &str = "sha256_password";

const SWITCH_PLUGIN: u8 = 0xfe;
const ASK_FOR_KEY: u8 = 1;
const MORE_DATA: u8 = 1;
const NONCE_BYTES: usize = 20;
/// A request for TLS is this much of the answer to the greeting.
const TLS_REQUEST_BYTES: usize = 32;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// One side of the relay. Each packet has the number after that of the last in either direction.
struct Side {
    stream: Box<dyn Stream>,
    number: u8,
}

impl Side {
    fn new(stream: impl Stream + 'static, number: u8) -> Self {
        let stream = Box::new(stream);
        Self { stream, number }
    }

    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let header = self.stream.read_u32_le().await?;
        self.number = ((header >> 24) as u8).wrapping_add(1);
        let mut packet = vec![0; header as usize & 0xff_ffff];
        self.stream.read_exact(&mut packet).await?;
        Ok(packet)
    }

    async fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        let header = (packet.len() as u32 | u32::from(self.number) << 24).to_le_bytes();
        self.number = self.number.wrapping_add(1);
        self.stream.write_all(&[&header, packet].concat()).await?;
        self.stream.flush().await
    }
}

/// With `tls`, the server must have TLS.
pub(super) async fn open(options: OptsBuilder, tls: Option<ClientConfig>) -> Result<Conn, Error> {
    let folder = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let socket = folder.path().join("mysql");
    let listener = UnixListener::bind(&socket)?;
    let server = Opts::from(options.clone());
    let relay = async {
        let driver = Side::new(listener.accept().await?.0, 0);
        Ok(relay(driver, &server, tls).await?)
    };
    let driver = Conn::new(options.socket(Some(socket.to_string_lossy())));
    // The relay comes first, so that its error is given rather than the driver's lost connection.
    let ((), driver) = tokio::try_join!(biased; relay, driver)?;
    Ok(driver)
}

async fn relay(mut driver: Side, options: &Opts, tls: Option<ClientConfig>) -> io::Result<()> {
    let host = options.ip_or_hostname();
    let stream = TcpStream::connect((host, options.tcp_port())).await?;
    stream.set_nodelay(true)?;
    let mut server = Side::new(stream, 0);
    driver.send(&server.receive().await?).await?;
    let mut answer = driver.receive().await?;
    let is_secure = tls.is_some();
    if let Some(config) = tls {
        let request = answer
            .get_mut(..TLS_REQUEST_BYTES)
            .ok_or(ErrorKind::InvalidData)?;
        request[1] |= CapabilityFlags::CLIENT_SSL.bits().to_le_bytes()[1];
        server.send(request).await?;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let secured = TlsConnector::from(Arc::new(config)).connect(name, server.stream);
        server = Side::new(secured.await?, server.number);
    }
    server.send(&answer).await?;
    let mut reply = server.receive().await?;
    if let Some(nonce) =
        reply.strip_prefix(&[&[SWITCH_PLUGIN], PLUGIN.as_bytes(), &[0]].concat()[..])
    {
        let password = options.pass().unwrap_or_default();
        reply = prove(&mut server, password, nonce, is_secure).await?;
    }
    driver.send(&reply).await?;
    // It ends with either side, and the driver reports that.
    tokio::spawn(async move { copy_bidirectional(&mut driver.stream, &mut server.stream).await });
    Ok(())
}

/// Gives the server's verdict. Without TLS the password travels under the server's RSA key.
async fn prove(
    server: &mut Side,
    password: &str,
    nonce: &[u8],
    is_secure: bool,
) -> io::Result<Vec<u8>> {
    let mut proof = [password.as_bytes(), &[0]].concat();
    if !is_secure && !password.is_empty() {
        server.send(&[ASK_FOR_KEY]).await?;
        let reply = server.receive().await?;
        let Some(key) = reply.strip_prefix(&[MORE_DATA]) else {
            return Ok(reply);
        };
        let mask = nonce.iter().take(NONCE_BYTES).cycle();
        proof
            .iter_mut()
            .zip(mask)
            .for_each(|(byte, mask)| *byte ^= mask);
        proof = mysql_common::crypto::encrypt(&proof, key);
    }
    server.send(&proof).await?;
    server.receive().await
}
