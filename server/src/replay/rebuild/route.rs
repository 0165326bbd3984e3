//! The console's route that rebuilds a queue from this server's own recordings. It is no part of the API.

use std::fs::File;
use std::io;

use axum::Router;
use axum::extract::{Extension, Request};
use axum::response::Response;
use axum::routing::post;
use hexrank_engine::Role;
use hexrank_engine::checks::invalid;
use hexrank_protocol::{self as protocol, Code, Id, QueueChanges, Refusal, Reply};
use serde::Deserialize;
use tokio::runtime::Handle;

use super::{LiveServer, Rebuild, RebuildError, RebuildOptions};
use crate::http::{ApiContext, Problem, json};
use crate::input::PingReader;
use crate::limits::MAX_REQUEST_LEN;
use crate::recorder;
use crate::replay::Timeline;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asked {
    area_id: Id,
    ignore_operators: bool,
    /// The author and the reason. Without them it is a preview.
    applied_by: Option<(Id, String)>,
}

/// This server, as the caller sees it, for a thread outside the runtime.
struct OwnServer(ApiContext, Handle);

impl OwnServer {
    fn check_running(&self) -> io::Result<()> {
        if self.0.node.is_stopping() {
            Err(io::Error::other("the server is stopping"))
        } else {
            Ok(())
        }
    }
}

impl LiveServer for &OwnServer {
    fn perform(&mut self, request: protocol::Request) -> io::Result<Reply> {
        self.check_running().map(|()| self.1.block_on(self.0.call_uncharged(request)))
    }
}

pub fn routes() -> Router {
    Router::new().route("/console/rebuild", post(post_rebuild))
}

async fn post_rebuild(
    Extension(context): Extension<ApiContext>,
    request: Request,
) -> Result<Response, Problem> {
    context.scope.permit(Role::Admin)?;
    let (parts, body) = request.into_parts();
    let asked: Asked = json(&context.read_body(&parts, body, MAX_REQUEST_LEN).await?)?;
    if !context.node.is_leading() {
        return Err(invalid("only the leader records pings; use its console").into());
    }
    let server = OwnServer(context.clone(), Handle::current());
    let rebuilt = tokio::task::spawn_blocking(move || rebuild(&server, asked)).await;
    let changes = rebuilt.map_err(|error| RebuildError::from(io::Error::other(error))).flatten();
    Ok(context.respond(&changes.map_err(|error| match error {
        RebuildError::Refused(refusal) => refusal,
        RebuildError::Unanswered(error) => Refusal::new(Code::Unavailable, error.to_string()),
        other => invalid(other.to_string()),
    })?))
}

fn rebuild(mut server: &OwnServer, asked: Asked) -> Result<QueueChanges, RebuildError> {
    let (own, ApiContext { node, scope, shared, .. }) = (server, &server.0);
    let (Some(recorder), Some(folder)) = (node.recorder.get(), &node.config.record.folder) else {
        return Err(invalid("this server records no pings; start it with --record-pings").into());
    };
    let busy = || Refusal::new(Code::Overloaded, "another rebuild is under way");
    let _alone = shared.rebuilding.try_lock().ok_or_else(busy)?;
    recorder.flush();
    let mut files = Vec::new();
    for path in recorder::files_of(folder, &scope.fleet.name)? {
        files.push((path.display().to_string(), PingReader::new(File::open(path)?, None)?));
    }
    let options = RebuildOptions {
        fleet: Some(scope.fleet.name.clone()),
        ignores_operators: asked.ignore_operators,
        applied_by: asked.applied_by,
        ..RebuildOptions::default()
    };
    let mut rebuild = Rebuild::new(&mut server, asked.area_id, options)?;
    for arrival in Timeline::new(files, rebuild.config())? {
        own.check_running()?;
        rebuild.take(&arrival?)?;
    }
    rebuild.finish()
}
