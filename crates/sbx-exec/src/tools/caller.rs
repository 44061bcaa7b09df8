//! Whoever makes a call, and can be asked about it or give up on it.

use std::io::PipeReader;
use std::sync::Arc;

use crate::Verdict;
use crate::approval::Consent;
use crate::command::{AskHost, Callback, Cancellation};

type Ask<'a> = Box<dyn Fn(&Verdict) -> bool + 'a>;

/// Who makes a call. By default there is nobody to ask, so the answer is no.
#[derive(Default)]
pub struct Caller<'a> {
    pub(super) ask: Option<Ask<'a>>,
    pub(super) ask_host: Option<Callback<AskHost>>,
    pub(super) cancel: Option<Cancellation>,
}

impl<'a> Caller<'a> {
    /// Lets `ask` decide when the gate or the review asks.
    pub fn on_ask(self, ask: impl Fn(&Verdict) -> bool + 'a) -> Self {
        Self { ask: Some(Box::new(ask)), ..self }
    }

    /// Lets `ask` decide on a host that is not allowed, where the policy has `ask_hosts`.
    pub fn on_ask_host(self, ask: impl Fn(&str) -> Consent + Send + Sync + 'static) -> Self {
        Self { ask_host: Some(Callback(Arc::new(ask))), ..self }
    }

    /// Ends the call, with every process of it, when the other end of `pipe` is closed.
    pub fn cancelled_by(self, pipe: PipeReader) -> Self {
        Self { cancel: Some(Cancellation::by(pipe)), ..self }
    }

    pub(super) fn has_left(&self) -> bool {
        self.cancel.as_ref().is_some_and(Cancellation::has_come)
    }
}
