//! Bytes that no client would send.

use crate::raw::{call, exchange, namenode};
use crate::{get, put, start};

#[test]
fn a_broken_frame_ends_its_connection_alone() {
    let (cluster, client) = start(1);
    put(&client, "/file", b"data");
    for bytes in [
        &b"GET / HTTP/1.1\r\n\r\n"[..],
        b"hrpc\x09\0\0\xff\xff\xff\xff",
        b"hrpc\x09\0\0\0\0\0\x06\xff\xff\xff\xff\xff\xff",
    ] {
        assert_eq!(exchange(namenode(&cluster), bytes), b"");
    }
    assert_eq!(get(&client, "/file").unwrap(), b"data");
}

#[test]
fn every_call_is_answered_whatever_its_request() {
    let (cluster, client) = start(1);
    put(&client, "/file", b"data");
    let methods = "getListing getBlockLocations mkdirs rename rename2 create append addBlock abandonBlock fsync \
        complete truncate getAdditionalDatanode updatePipeline setReplication setTimes reportBadBlocks unheardOf";
    let mut random = fastrand::Rng::with_seed(1);
    for method in methods.split(' ') {
        for _ in 0..30 {
            let mut request = random
                .choice([&b""[..], b"\x0a\x05/file", b"\x0a\x01/"])
                .unwrap()
                .to_vec();
            for _ in 0..random.usize(..4) {
                request.push(random.u8(1..8) << 3);
                request.extend(
                    random
                        .choice([
                            &b"\0"[..],
                            b"\x01",
                            b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
                        ])
                        .unwrap(),
                );
            }
            let reply = exchange(namenode(&cluster), &call(method, &request));
            assert!(!reply.is_empty(), "{method} {request:?}");
        }
    }
}
