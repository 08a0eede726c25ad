//! The gRPC calls of one session on a Spark Connect server. Each blocks until it is answered, the
//! query is cancelled, or the server stops responding.

use std::sync::OnceLock;
use std::time::Duration;

use prost::Message;
use tokio::time::{sleep, timeout};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;
use tributary::plan::Flow;
use tributary::{Error, Result, Session};
use tributary_connect_proto::analysis::{
    Analysis, AnalysisResult, AnalyzePlanRequest, AnalyzePlanResponse,
};
use tributary_connect_proto::commands::Plan;
use tributary_connect_proto::common::UserContext;
use tributary_connect_proto::errors::{FetchErrorDetailsRequest, FetchErrorDetailsResponse};
use tributary_connect_proto::execution::{
    ExecutePlanRequest, ExecutePlanResponse, InterruptRequest, InterruptType, ResponseKind,
};
use tributary_connect_proto::sessions::{
    ConfigCall, ConfigOperation, ConfigRequest, ConfigResponse, ReleaseSessionRequest,
};

use super::Address;
use super::errors::{self, Failure};

const CLIENT: &str = concat!("tributary/", env!("CARGO_PKG_VERSION"));

/// How long the server has to accept the connection and answer the first ping.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A query has no time limit, so while we wait for it we ping the server this often.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// How long a ping may take. This allows for a pause of the driver's garbage collector.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(45);
/// The time limit of calls whose failure we ignore, such as releasing the session.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(3);
const CANCEL_POLL: Duration = Duration::from_millis(50);

pub(super) struct Client {
    address: Address,
    channel: Channel,
    session_id: String,
    user: UserContext,
    /// The server's own id for the session. We send it back, so that a server that has restarted,
    /// and lost our views, refuses the request.
    server_session: OnceLock<String>,
    pub version: String,
}

impl Client {
    pub fn connect(address: &Address, session: &Session) -> Result<Self> {
        let unreachable =
            |why: String| Error::plain(format!("cannot reach Spark at {address}: {why}"));
        let runtime = tributary_io::runtime_handle()?;
        let channel = {
            // A channel spawns its background task on the current runtime.
            let _context = runtime.enter();
            endpoint(address)
                .map_err(|error| unreachable(errors::root_cause(&error)))?
                .connect_lazy()
        };
        let user = address.user.clone().or_else(|| std::env::var("USER").ok());
        let mut client = Self {
            session_id: address.session.clone().unwrap_or_else(new_id),
            user: UserContext {
                user_id: user.unwrap_or_default(),
            },
            address: address.clone(),
            channel,
            server_session: OnceLock::new(),
            version: String::new(),
        };
        let response = block_on(async {
            tokio::select! {
                response = client.ping(CONNECT_TIMEOUT) => response,
                () = cancelled(session) => Err(Failure::Cancelled),
            }
        });
        let response = response.map_err(|failure| failure.into_connect_error(address))?;
        client.server_session = response.server_side_session_id.into();
        if let Some(AnalysisResult::SparkVersion(version)) = response.kind {
            client.version = version.text;
        }
        // Version 3 cannot keep an output's rows while it removes the old ones.
        match client.version.starts_with("3.") {
            true => Err(Error::plain(format!(
                "{address} runs Spark {}, and we need 4.0 or later",
                client.version
            ))),
            false => Ok(client),
        }
    }

    pub fn analyze(
        &self,
        session: &Session,
        question: Analysis,
    ) -> Result<AnalyzePlanResponse, Failure> {
        let request = AnalyzePlanRequest {
            client_observed_server_side_session_id: self.server_session(),
            ..self.analysis(question)
        };
        self.wait(session, self.call("AnalyzePlan", request))
    }

    fn analysis(&self, question: Analysis) -> AnalyzePlanRequest {
        AnalyzePlanRequest {
            session_id: self.session_id.clone(),
            client_observed_server_side_session_id: None,
            user_context: Some(self.user.clone()),
            kind: Some(question),
        }
    }

    pub fn configure(
        &self,
        session: &Session,
        call: ConfigCall,
    ) -> Result<ConfigResponse, Failure> {
        let request = ConfigRequest {
            session_id: self.session_id.clone(),
            client_observed_server_side_session_id: None,
            user_context: Some(self.user.clone()),
            operation: Some(ConfigOperation { kind: Some(call) }),
        };
        self.wait(session, self.call("Config", request))
    }

    /// Executes a plan, and passes each response to `consume` until it says to stop. An operation
    /// that is left unfinished is interrupted on the server.
    pub fn execute(
        &self,
        session: &Session,
        plan: Plan,
        consume: &mut dyn FnMut(ResponseKind) -> Result<Flow>,
    ) -> Result<(), Failure> {
        let operation_id = Some(new_id());
        let request = ExecutePlanRequest {
            session_id: self.session_id.clone(),
            client_observed_server_side_session_id: self.server_session(),
            user_context: Some(self.user.clone()),
            plan: Some(plan),
            client_type: Some(CLIENT.into()),
            operation_id: operation_id.clone(),
            ..ExecutePlanRequest::default()
        };
        let receive = || {
            let mut responses: Streaming<ExecutePlanResponse> =
                self.wait(session, self.open("ExecutePlan", request))?;
            while let Some(response) = self.wait(session, responses.message())? {
                if let Some(kind) = response.kind
                    && consume(kind).map_err(Failure::Local)? == Flow::Stop
                {
                    return Ok(Flow::Stop);
                }
            }
            Ok(Flow::Continue)
        };
        let outcome = receive();
        if matches!(
            outcome,
            Ok(Flow::Stop) | Err(Failure::Cancelled | Failure::Local(_))
        ) {
            let request = InterruptRequest {
                session_id: self.session_id.clone(),
                user_context: Some(self.user.clone()),
                interrupt_type: InterruptType::OperationId.into(),
                operation_id,
                ..InterruptRequest::default()
            };
            self.call_best_effort::<()>("Interrupt", request);
        }
        outcome.map(drop)
    }

    /// Ends the session and all that runs in it, unless we joined an existing one.
    pub fn release(self) {
        if self.address.session.is_none() {
            let request = ReleaseSessionRequest {
                session_id: self.session_id.clone(),
                user_context: Some(self.user.clone()),
                allow_reconnect: false,
            };
            self.call_best_effort::<()>("ReleaseSession", request);
        }
    }

    fn server_session(&self) -> Option<String> {
        self.server_session
            .get()
            .filter(|it| !it.is_empty())
            .cloned()
    }

    fn wait<T>(
        &self,
        session: &Session,
        work: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Failure> {
        let outcome = block_on(async {
            tokio::select! {
                biased;
                () = cancelled(session) => Err(Failure::Cancelled),
                outcome = work => outcome.map_err(Failure::from),
                failure = self.until_disconnected() => Err(failure),
            }
        });
        outcome.map_err(|failure| {
            failure.with_causes(|error_id| {
                let request = FetchErrorDetailsRequest {
                    session_id: self.session_id.clone(),
                    client_observed_server_side_session_id: None,
                    user_context: Some(self.user.clone()),
                    error_id,
                };
                let details = self.call_best_effort("FetchErrorDetails", request);
                details.map(|it: FetchErrorDetailsResponse| it.errors)
            })
        })
    }

    /// Completes when the server stops answering pings. An error in reply still counts as an
    /// answer.
    async fn until_disconnected(&self) -> Failure {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            if let Err(failure @ Failure::Lost(_)) = self.ping(HEARTBEAT_TIMEOUT).await {
                return failure;
            }
        }
    }

    /// Asks for Spark's version, which is the cheapest request that it answers.
    async fn ping(&self, limit: Duration) -> Result<AnalyzePlanResponse, Failure> {
        let request = self.analysis(Analysis::SparkVersion(()));
        match timeout(limit, self.call("AnalyzePlan", request)).await {
            Ok(answer) => answer.map_err(Failure::from),
            Err(_) => Err(Failure::Lost(format!("no answer in {} s", limit.as_secs()))),
        }
    }

    fn call_best_effort<R: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Option<R> {
        let answer = async { Ok(timeout(CLEANUP_TIMEOUT, self.call(method, request)).await) };
        tributary_io::block_on(answer).ok()?.ok()?.ok()
    }

    async fn call<R: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<R, Status> {
        let mut responses = self.open(method, request).await?;
        let response = responses.message().await?;
        responses.trailers().await?;
        response.ok_or_else(|| Status::unavailable("the server gave no answer"))
    }

    async fn open<R: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message + 'static,
    ) -> Result<Streaming<R>, Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready()
            .await
            .map_err(|error| Status::from_error(error.into()))?;
        let mut request = Request::new(request);
        request.metadata_mut().clone_from(&self.address.headers);
        let path = PathAndQuery::try_from(format!("/spark.connect.SparkConnectService/{method}"));
        let path = path.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc
            .server_streaming(request, path, ProstCodec::default())
            .await?
            .into_inner())
    }
}

/// Waits for a call on the I/O runtime that all our clients share.
fn block_on<T>(call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tributary_io::block_on(async { Ok(call.await) }).map_err(Failure::Local)?
}

fn endpoint(address: &Address) -> Result<Endpoint, tonic::transport::Error> {
    let scheme = if address.uses_tls { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{}", address.authority()))?
        .user_agent(address.user_agent.as_deref().unwrap_or(CLIENT))?
        // Errors arrive in headers, and their stack traces exceed the default limit.
        .http2_max_header_list_size(1 << 20);
    match address.uses_tls {
        true => endpoint.tls_config(ClientTlsConfig::new().with_native_roots()),
        false => Ok(endpoint),
    }
}

async fn cancelled(session: &Session) {
    while !session.is_cancelled() {
        sleep(CANCEL_POLL).await;
    }
}

pub(super) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
