//! Putting an `ask` to the client's user, by elicitation.
//!
//! Before protocol 2026-07-28 the server sends a request of its own. From then on it answers the
//! call with the question, and the client repeats the call with the answer. Either way the job
//! waits where it asked, so that it is charged and judged once.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, ElicitationSchema, InputRequest, InputRequiredResult, ServerRequest,
};
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::job::Job;
use crate::say::printable;

/// How long the user has. Silence is a no.
const ANSWER_TIME: Duration = Duration::from_secs(600);

/// How many jobs may wait for their calls to be repeated. Each holds a thread.
const MAX_WAITING: usize = 128;

/// The question's name among a result's input requests.
const KEY: &str = "approval";

/// What a job wants approved. Dropping it answers no.
pub struct Question {
    message: String,
    reply: oneshot::Sender<bool>,
}

impl Question {
    /// A model wrote the call, so its text must not pass for lines of sbx's own.
    pub fn new(call: &str, reason: &str, reply: oneshot::Sender<bool>) -> Self {
        let (call, reason) = (printable(call), printable(reason));
        Self { message: format!("Allow this call?\n\n{call}\n\nsbx asks because: {reason}"), reply }
    }

    /// Asks with a request to the client, and passes the answer on to the job.
    pub async fn put_to(self, client: &Peer<RoleServer>) {
        let asking = client.send_request(ServerRequest::ElicitRequest(self.request()));
        if let Ok(Ok(ClientResult::ElicitResult(answer))) =
            tokio::time::timeout(ANSWER_TIME, asking).await
        {
            self.answer(&answer);
        }
    }

    /// A form with no fields: to accept it is to approve.
    fn request(&self) -> ElicitRequest {
        ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: self.message.clone(),
            requested_schema: ElicitationSchema::new(BTreeMap::new()),
        })
    }

    fn answer(self, answer: &ElicitResult) {
        let _ = self.reply.send(answer.action == ElicitationAction::Accept);
    }
}

/// The jobs whose questions went out as results, by the random state that the client must echo.
#[derive(Clone, Default)]
pub struct Waiting(Arc<Mutex<HashMap<String, Parked>>>);

struct Parked {
    call: CallToolRequestParams,
    question: Question,
    job: Job,
}

impl Waiting {
    /// Keeps `job` until `call` is repeated, and returns the result that asks its question.
    pub fn park(
        &self,
        call: CallToolRequestParams,
        job: Job,
        question: Question,
    ) -> Result<InputRequiredResult, &'static str> {
        if self.jobs().len() >= MAX_WAITING {
            return Err("refused: too many calls wait for approval; answer those first");
        }
        let state = Uuid::new_v4().to_string();
        let requests = [(KEY.into(), InputRequest::Elicitation(question.request()))];
        self.jobs().insert(state.clone(), Parked { call, question, job });
        let (waiting, expired) = (self.clone(), state.clone());
        tokio::spawn(async move {
            tokio::time::sleep(ANSWER_TIME).await;
            waiting.jobs().remove(&expired);
        });
        Ok(InputRequiredResult::new(Some(requests.into()), Some(state)))
    }

    /// Gives the job that `state` names the answer in `call`, and returns it. A state serves once.
    pub fn resume(&self, state: &str, call: &CallToolRequestParams) -> Result<Job, &'static str> {
        let parked = self.jobs().remove(state);
        let parked = parked
            .filter(|it| it.call.name == call.name && it.call.arguments == call.arguments)
            .ok_or("refused: no question about this call is open; make the call afresh")?;
        let answer = call.input_responses.as_ref().and_then(|answers| answers.get(KEY));
        if let Some(Ok(answer)) = answer.map(ElicitResult::deserialize) {
            parked.question.answer(&answer);
        }
        Ok(parked.job)
    }

    /// Answers no to every question.
    pub fn clear(&self) {
        self.jobs().clear();
    }

    fn jobs(&self) -> MutexGuard<'_, HashMap<String, Parked>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
