//! TLS to a MySQL server whose certificate we check ourselves.
//!
//! The client library always trusts the public issuers besides the user's own, so under `VERIFY_CA`
//! anyone with a public certificate could pose as the server. We therefore give the library a Unix
//! socket in a private folder, and carry what it sends over a TLS connection of our own.
//!
//! MySQL starts TLS in the middle of its login: the server greets, the client sends a short request
//! for TLS, and the login goes on encrypted. The library knows nothing of that request, so until the
//! login ends, each packet's sequence number is one higher on the server's side.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;
use tributary_io::block_on;
use tributary_plan::{Error, Result};

use crate::jdbc::database::{KEEPALIVE, no_answer};

const SOCKET: &str = "mysql";
const BUFFER_BYTES: usize = 64 << 10;
/// The bit for TLS in the second byte of the capability flags.
const CLIENT_SSL: u8 = 0x08;
/// The request for TLS is this much of the client's login packet.
const SSL_REQUEST_BYTES: usize = 32;
/// The first byte of the packet that ends a login, and of the one that refuses it.
const OK: u8 = 0x00;
const ERROR: u8 = 0xff;
/// With this packet, `caching_sha2_password` accepts a password. The client does not answer it.
const FAST_AUTH_SUCCESS: [u8; 2] = [0x01, 0x03];

/// A socket that waits for one connection of the client library.
pub(super) struct Tunnel {
    folder: TempDir,
    listener: std::os::unix::net::UnixListener,
}

impl Tunnel {
    pub fn listen() -> Result<Self> {
        let listen = || {
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().permissions(private).tempdir()?;
            let listener = std::os::unix::net::UnixListener::bind(folder.path().join(SOCKET))?;
            listener.set_nonblocking(true)?;
            io::Result::Ok(Self { folder, listener })
        };
        listen().map_err(|error| Error::plain(format!("cannot make a socket in TMPDIR: {error}")))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(SOCKET)
    }

    /// Returns once the server has answered the login. From then on, bytes are copied both ways
    /// until either side closes.
    pub fn connect(
        self,
        (host, port): (&str, u16),
        tls: Arc<ClientConfig>,
        timeout: Duration,
    ) -> Result<()> {
        block_on(async {
            let outcome = tokio::time::timeout(timeout, self.relay_login(host, port, tls)).await;
            let failed = |error| Error::plain(format!("the connection failed: {error}"));
            outcome.map_err(|_| no_answer(timeout))?.map_err(failed)
        })
    }

    async fn relay_login(self, host: &str, port: u16, tls: Arc<ClientConfig>) -> io::Result<()> {
        let (mut client, _) = UnixListener::from_std(self.listener)?.accept().await?;
        let mut plain = TcpStream::connect((host, port)).await?;
        plain.set_nodelay(true)?;
        let probes = TcpKeepalive::new().with_time(KEEPALIVE);
        SockRef::from(&plain)
            .set_tcp_keepalive(&probes.with_interval(KEEPALIVE).with_retries(3))?;

        let (_, greeting) = read_packet(&mut plain).await?;
        if greeting.first() == Some(&ERROR) {
            return write_packet(&mut client, 0, &greeting).await;
        }
        if !offers_tls(&greeting) {
            return Err(io::Error::other("the server does not offer TLS"));
        }
        write_packet(&mut client, 0, &greeting).await?;
        let (_, mut login) = read_packet(&mut client).await?;
        if login.len() < SSL_REQUEST_BYTES {
            return Err(io::Error::other("the server's protocol is too old"));
        }
        login[1] |= CLIENT_SSL;
        write_packet(&mut plain, 1, &login[..SSL_REQUEST_BYTES]).await?;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut server = TlsConnector::from(tls).connect(name, plain).await?;
        write_packet(&mut server, 2, &login).await?;

        loop {
            let (number, packet) = read_packet(&mut server).await?;
            write_packet(&mut client, number.wrapping_sub(1), &packet).await?;
            if matches!(packet.first(), Some(&(OK | ERROR))) {
                break;
            }
            if packet != FAST_AUTH_SUCCESS {
                let (number, answer) = read_packet(&mut client).await?;
                write_packet(&mut server, number.wrapping_add(1), &answer).await?;
            }
        }
        tokio::spawn(async move {
            // A failure closes both sockets, which the client library then reports.
            let size = BUFFER_BYTES;
            let _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, size, size)
                .await;
        });
        Ok(())
    }
}

/// In a greeting, the server's version ends with a zero byte. Then come a connection id of four
/// bytes, eight of salt, a filler, and the capability flags.
fn offers_tls(greeting: &[u8]) -> bool {
    let version_end = greeting.iter().position(|&byte| byte == 0);
    let flags = version_end.and_then(|end| greeting.get(end + 1 + 4 + 8 + 1 + 1));
    flags.is_some_and(|flags| flags & CLIENT_SSL != 0)
}

/// A packet's sequence number and its payload.
async fn read_packet(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    let header = from.read_u32_le().await?;
    let mut payload = vec![0; (header & 0xff_ffff) as usize];
    from.read_exact(&mut payload).await?;
    Ok(((header >> 24) as u8, payload))
}

async fn write_packet(
    to: &mut (impl AsyncWrite + Unpin),
    number: u8,
    payload: &[u8],
) -> io::Result<()> {
    let header = payload.len() as u32 | u32::from(number) << 24;
    to.write_all(&[&header.to_le_bytes(), payload].concat())
        .await?;
    to.flush().await
}
