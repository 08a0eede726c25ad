//! A client that sends any bytes. The fuzz target for the wire uses it too.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use hdfs_mini::MiniCluster;

pub fn namenode(cluster: &MiniCluster) -> SocketAddr {
    cluster.url().trim_start_matches("hdfs://").parse().unwrap()
}

/// The bytes that a client sends to connect and make one call. The request must be shorter than 128
/// bytes.
pub fn call(method: &str, request: &[u8]) -> Vec<u8> {
    let name = method.len() as u8;
    let headers = [2, 0x18, 2, name + 2, 0x0a, name];
    let frame = [
        &headers[..],
        method.as_bytes(),
        &[request.len() as u8],
        request,
    ]
    .concat();
    [
        &b"hrpc\x09\0\0"[..],
        &(frame.len() as u32).to_be_bytes(),
        &frame,
    ]
    .concat()
}

pub fn exchange(address: SocketAddr, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    // The server may hang up before it has read everything.
    let _ = stream.write_all(bytes);
    let _ = stream.shutdown(Shutdown::Write);
    let _ = stream.read_to_end(&mut reply);
    reply
}
