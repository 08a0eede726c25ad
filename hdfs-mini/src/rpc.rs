//! The server's side of Hadoop RPC, version 9, without authentication.
//!
//! A connection opens with `hrpc` and three bytes. Each frame after that is a 32-bit length and then messages,
//! each after its own length: the call's header, the method's name, and the request.

use std::io::{self, Read, Write};

use prost::Message;

use crate::exception::{Class, Exception, Result};
use crate::proto::rpc::{CallHeader, ConnectionContext, MethodHeader, ReplyHeader, SaslMessage};
use crate::wire::{invalid, read_array, read_frame, read_message};

const VERSION: u8 = 9;

const CONTEXT_CALL: i32 = -3;
const PING_CALL: i32 = -4;
const SASL_CALL: i32 = -33;

const SASL_SUCCESS: i32 = 0;
const STATUS_ERROR: i32 = 1;

const ERROR_APPLICATION: i32 = 1;
const ERROR_NO_SUCH_METHOD: i32 = 2;

pub(crate) struct Call<'a> {
    pub method: &'a str,
    pub user: &'a str,
    request: &'a [u8],
}

impl Call<'_> {
    /// Decodes the request for `method`, and encodes what it answers.
    pub(crate) fn answer<Request: Message + Default, Response: Message>(
        &self,
        method: impl FnOnce(Request) -> Result<Response>,
    ) -> Result<Vec<u8>> {
        let request = read_message(&mut { self.request })?;
        Ok(method(request)?.encode_length_delimited_to_vec())
    }

    pub(crate) fn unsupported(&self) -> Exception {
        Class::NoSuchMethod.because(format!("hdfs-mini does not support {}", self.method))
    }
}

/// Answers calls, in their order, until the connection ends.
pub(crate) fn serve(
    input: &mut impl Read,
    output: &mut impl Write,
    dispatch: impl Fn(&Call) -> Result<Vec<u8>>,
) -> io::Result<()> {
    let [
        b'h',
        b'r',
        b'p',
        b'c',
        VERSION,
        _service_class,
        _authentication,
    ] = read_array(input)?
    else {
        return Err(invalid("not version 9 of Hadoop RPC"));
    };
    let mut user = String::new();
    loop {
        let length = u32::from_be_bytes(read_array(input)?);
        let frame = read_frame(input, length.into())?;
        let mut rest = frame.as_slice();
        let header: CallHeader = read_message(&mut rest)?;
        match header.call_id {
            PING_CALL => {}
            CONTEXT_CALL => {
                let context: ConnectionContext = read_message(&mut rest)?;
                user = context
                    .user
                    .and_then(|user| user.effective_user)
                    .unwrap_or_default();
            }
            // A SASL reply of success without a challenge tells the client to go on without
            // authentication, if its settings allow that.
            SASL_CALL => {
                let success = SaslMessage {
                    state: SASL_SUCCESS,
                };
                reply(output, header, Ok(success.encode_length_delimited_to_vec()))?;
            }
            _ => {
                let MethodHeader { method } = read_message(&mut rest)?;
                let call = Call {
                    method: &method,
                    user: &user,
                    request: rest,
                };
                reply(output, header, dispatch(&call))?;
            }
        }
    }
}

fn reply(output: &mut impl Write, call: CallHeader, result: Result<Vec<u8>>) -> io::Result<()> {
    let mut header = ReplyHeader {
        call_id: call.call_id.cast_unsigned(),
        version: VERSION.into(),
        client_id: call.client_id,
        retry_count: call.retry_count,
        ..ReplyHeader::default()
    };
    let response = result.unwrap_or_else(|exception| {
        header.status = STATUS_ERROR;
        header.error_code = Some(match exception.class {
            Class::NoSuchMethod => ERROR_NO_SUCH_METHOD,
            _ => ERROR_APPLICATION,
        });
        header.exception_class = Some(exception.class.java_name().to_owned());
        header.error_message = Some(exception.message);
        Vec::new()
    });
    let header = header.encode_length_delimited_to_vec();
    let length = u32::try_from(header.len() + response.len()).map_err(io::Error::other)?;
    output.write_all(&[&length.to_be_bytes()[..], &header, &response].concat())
}
