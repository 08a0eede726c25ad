//! The gRPC service: checks each call's token, decodes it, and hands it to the right module.

use std::convert::Infallible;
use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt};
use prost::Message;
use subtle::ConstantTimeEq;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;
use tributary::{Error, QueryHandle, Result};
use tributary_connect_proto::analysis::{AnalyzePlanRequest, AnalyzePlanResponse};
use tributary_connect_proto::artifacts::{
    AddArtifactsRequest, AddArtifactsResponse, ArtifactStatusesRequest, ArtifactStatusesResponse,
};
use tributary_connect_proto::common::Flag;
use tributary_connect_proto::errors::{FetchErrorDetailsRequest, FetchErrorDetailsResponse};
use tributary_connect_proto::execution::{
    ExecutePlanRequest, ExecutePlanResponse, GetStatusRequest, GetStatusResponse, InterruptRequest,
    InterruptResponse, InterruptType, OperationState, OperationStatus, ReattachExecuteRequest,
    ReleaseExecuteRequest, ReleaseExecuteResponse,
};
use tributary_connect_proto::sessions::{
    CloneSessionRequest, CloneSessionResponse, ConfigRequest, ConfigResponse,
    ReleaseSessionRequest, ReleaseSessionResponse,
};

use super::artifacts::Upload;
use super::errors::{self, malformed};
use super::limits::MAX_MESSAGE_BYTES;
use super::operation::{Operation, Reader};
use super::registry::{Caller, Registry};
use super::session::{ClientSession, Shared};
use super::{analysis, config, execution, threads};

type Answer<T> = Result<T, Status>;
type Responses = BoxStream<'static, Answer<ExecutePlanResponse>>;

/// The caller of a request. Each kind of request has these three fields, and no type in common.
macro_rules! caller {
    ($request:expr) => {
        &Caller::new(
            &$request.session_id,
            &$request.user_context,
            &$request.client_observed_server_side_session_id,
        )
    };
}

#[derive(Clone)]
pub(super) struct Service {
    shared: Arc<Shared>,
    registry: Arc<Registry>,
}

impl Service {
    pub fn new(shared: Arc<Shared>, registry: Arc<Registry>) -> Self {
        Self { shared, registry }
    }

    pub async fn route(
        self,
        request: http::Request<Body>,
    ) -> Result<http::Response<Body>, Infallible> {
        if !self.has_token(request.headers()) {
            let message =
                "the request lacks the server's token, which is in the address that it printed";
            return Ok(Status::unauthenticated(message).into_http());
        }
        let path = request.uri().path().to_owned();
        Ok(
            match path
                .strip_prefix("/spark.connect.SparkConnectService/")
                .unwrap_or(&path)
            {
                "AnalyzePlan" => self.unary(request, Self::analyze).await,
                "ArtifactStatus" => self.unary(request, Self::artifact_status).await,
                "CloneSession" => self.unary(request, Self::clone_session).await,
                "Config" => self.unary(request, Self::config).await,
                "FetchErrorDetails" => self.unary(request, Self::error_details).await,
                "GetStatus" => self.unary(request, Self::status).await,
                "Interrupt" => self.unary(request, Self::interrupt).await,
                "ReleaseExecute" => self.unary(request, Self::release_execute).await,
                "ReleaseSession" => self.unary(request, Self::release_session).await,
                "ExecutePlan" => self.responses(request, Self::execute).await,
                "ReattachExecute" => self.responses(request, Self::reattach).await,
                "AddArtifacts" => {
                    let add =
                        service_fn(|it: Request<_>| self.clone().add_artifacts(it.into_inner()));
                    grpc().client_streaming(add, request).await
                }
                other => {
                    Status::unimplemented(format!("the call {other} is not supported")).into_http()
                }
            },
        )
    }

    /// PySpark 3.5 sends `authorization` only over TLS, so the token may also come as `x-token`.
    fn has_token(&self, headers: &http::HeaderMap) -> bool {
        let bearer = headers
            .get("authorization")
            .and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
        let given = [bearer, headers.get("x-token").map(|it| it.as_bytes())];
        given
            .into_iter()
            .flatten()
            .any(|it| it.ct_eq(self.shared.token.as_bytes()).into())
    }

    async fn unary<In, Out, Answered>(
        self,
        request: http::Request<Body>,
        answer: fn(Self, In) -> Answered,
    ) -> http::Response<Body>
    where
        In: Message + Default + 'static,
        Out: Message + 'static,
        Answered: Future<Output = Answer<Out>>,
    {
        let service = service_fn(move |request: Request<In>| {
            let answered = answer(self.clone(), request.into_inner());
            async { answered.await.map(Response::new) }
        });
        grpc().unary(service, request).await
    }

    async fn responses<In: Message + Default + 'static>(
        self,
        request: http::Request<Body>,
        attach: fn(&Self, In) -> Answer<Reader>,
    ) -> http::Response<Body> {
        let service = service_fn(move |request: Request<In>| {
            let next = |mut reader: Reader| async { Some((reader.next().await?, reader)) };
            let stream = |reader| -> Responses { futures::stream::unfold(reader, next).boxed() };
            std::future::ready(
                attach(&self, request.into_inner())
                    .map(stream)
                    .map(Response::new),
            )
        });
        grpc().server_streaming(service, request).await
    }

    fn session(&self, caller: &Caller) -> Answer<Arc<ClientSession>> {
        self.registry
            .session(caller)
            .map_err(|error| errors::status(&error, None))
    }

    fn execute(&self, request: ExecutePlanRequest) -> Answer<Reader> {
        let client = self.session(caller!(request))?;
        execution::start(&client, request).map_err(|error| client.status(&error))
    }

    fn reattach(&self, request: ReattachExecuteRequest) -> Answer<Reader> {
        let client = self.session(caller!(request))?;
        let operation = client.operation(&request.operation_id);
        let reader = operation.and_then(|it| it.read_after(request.last_response_id.as_deref()));
        reader.map_err(|error| client.status(&error))
    }

    async fn release_execute(
        self,
        request: ReleaseExecuteRequest,
    ) -> Answer<ReleaseExecuteResponse> {
        let client = self.session(caller!(request))?;
        match (
            request.release_until,
            client.operation(&request.operation_id),
        ) {
            (Some(until), Ok(operation)) => operation.release_until(&until.text),
            _ => client.release_operation(&request.operation_id),
        }
        Ok(ReleaseExecuteResponse {
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
            operation_id: Some(request.operation_id),
        })
    }

    async fn analyze(self, request: AnalyzePlanRequest) -> Answer<AnalyzePlanResponse> {
        /// Inferring a schema may read whole files, which stops if the client goes away.
        struct CancelOnDrop(QueryHandle);

        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }

        let (client, guard) = (
            self.session(caller!(request))?,
            CancelOnDrop(QueryHandle::default()),
        );
        let (session, handle) = (client.clone(), guard.0.clone());
        let answer = threads::run(move || {
            let question = request
                .kind
                .ok_or_else(|| Error::unsupported("this kind of analysis"))?;
            session
                .engine
                .with_handle(&handle, || analysis::answer(&session, question))
        });
        Ok(AnalyzePlanResponse {
            kind: Some(answer.await.map_err(|error| client.status(&error))?),
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
        })
    }

    async fn config(self, request: ConfigRequest) -> Answer<ConfigResponse> {
        let (client, call) = (
            self.session(caller!(request))?,
            request.operation.and_then(|it| it.kind),
        );
        let pairs = match call {
            // A change drops the frames that are kept, which needs a deep stack.
            Some(call) if config::is_change(&call) => {
                let client = client.clone();
                threads::run(move || config::answer(&client, call)).await
            }
            Some(call) => config::answer(&client, call),
            None => Err(malformed("it names nothing to do")),
        };
        Ok(ConfigResponse {
            pairs: pairs.map_err(|error| client.status(&error))?,
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
            warnings: Vec::new(),
        })
    }

    async fn interrupt(self, request: InterruptRequest) -> Answer<InterruptResponse> {
        let client = self.session(caller!(request))?;
        let is_meant = |operation: &Operation| match request.interrupt_type() {
            InterruptType::All => true,
            InterruptType::Tag => operation
                .tags
                .iter()
                .any(|it| it == request.operation_tag()),
            InterruptType::OperationId => operation.id() == request.operation_id(),
            InterruptType::Unspecified => false,
        };
        let interrupted = client
            .operations()
            .into_iter()
            .filter(|it| is_meant(it) && it.cancel());
        Ok(InterruptResponse {
            interrupted_ids: interrupted.map(|it| it.id().to_owned()).collect(),
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
        })
    }

    async fn status(self, request: GetStatusRequest) -> Answer<GetStatusResponse> {
        let client = self.session(caller!(request))?;
        let known = client.operation_states();
        let asked = request
            .operation_status
            .map(|it| it.values)
            .unwrap_or_default();
        let with_state = |id: &String| {
            let found = known.iter().find(|(known, _)| known == id);
            (
                id.clone(),
                found.map_or(OperationState::Unknown, |(_, state)| *state),
            )
        };
        let states = if asked.is_empty() {
            known.clone()
        } else {
            asked.iter().map(with_state).collect()
        };
        let status = |(operation_id, state): (String, OperationState)| OperationStatus {
            operation_id,
            state: state.into(),
        };
        Ok(GetStatusResponse {
            operation_statuses: states.into_iter().map(status).collect(),
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
        })
    }

    async fn error_details(
        self,
        request: FetchErrorDetailsRequest,
    ) -> Answer<FetchErrorDetailsResponse> {
        let client = self.session(caller!(request))?;
        let exception = client.error_details(&request.error_id);
        Ok(FetchErrorDetailsResponse {
            root_error_idx: exception.as_ref().map(|_| 0),
            errors: Vec::from_iter(exception),
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
        })
    }

    async fn add_artifacts(
        self,
        mut requests: Streaming<AddArtifactsRequest>,
    ) -> Answer<Response<AddArtifactsResponse>> {
        let Some(first) = requests.message().await? else {
            return Ok(Response::new(AddArtifactsResponse::default()));
        };
        let client = self.session(caller!(first))?;
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let artifacts = client.artifacts.clone();
        let stored = threads::run(move || {
            let mut upload = Upload::default();
            upload.add(&artifacts, first)?;
            while let Some(request) = receiver.blocking_recv() {
                upload.add(&artifacts, request)?;
            }
            upload.finish()
        });
        let forwarded = async move {
            while let Some(request) = requests.message().await?
                && sender.send(request).await.is_ok()
            {}
            Answer::Ok(())
        };
        let (stored, forwarded) = tokio::join!(stored, forwarded);
        forwarded?;
        Ok(Response::new(AddArtifactsResponse {
            artifacts: stored.map_err(|error| client.status(&error))?,
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
        }))
    }

    async fn artifact_status(
        self,
        request: ArtifactStatusesRequest,
    ) -> Answer<ArtifactStatusesResponse> {
        let client = self.session(caller!(request))?;
        let status = |name: String| {
            let value = client.artifacts.contains(&name);
            (name, Flag { value })
        };
        Ok(ArtifactStatusesResponse {
            statuses: request.names.into_iter().map(status).collect(),
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
        })
    }

    async fn clone_session(self, request: CloneSessionRequest) -> Answer<CloneSessionResponse> {
        let client = self.session(caller!(request))?;
        let id = request
            .new_session_id
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let clone = self
            .registry
            .clone_session(&client, &id)
            .map_err(|error| client.status(&error))?;
        Ok(CloneSessionResponse {
            session_id: client.id.clone(),
            server_side_session_id: client.server_id.clone(),
            new_session_id: id,
            new_server_side_session_id: clone.server_id.clone(),
        })
    }

    async fn release_session(
        self,
        request: ReleaseSessionRequest,
    ) -> Answer<ReleaseSessionResponse> {
        let caller = Caller::new(&request.session_id, &request.user_context, &None);
        let mut response = ReleaseSessionResponse {
            session_id: request.session_id,
            ..ReleaseSessionResponse::default()
        };
        if let Some(client) = self.registry.take(&caller, request.allow_reconnect) {
            response
                .server_side_session_id
                .clone_from(&client.server_id);
            let close = move || {
                client.close();
                Ok(())
            };
            threads::run(close)
                .await
                .map_err(|error| errors::status(&error, None))?;
        }
        Ok(response)
    }
}

fn grpc<Out: Message + 'static, In: Message + Default + 'static>() -> Grpc<ProstCodec<Out, In>> {
    Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_MESSAGE_BYTES)
}
