//! Ceilings on steps, time and cost across the calls of a session.
//!
//! A call reserves its share under a lock before anything else happens. The lock is the kernel's,
//! so it ends with its holder, and a ledger is only ever replaced whole.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use sbx_policy::{Cost, State};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "sessions";
const VERSION: u32 = 1;

/// A name for a series of calls, and the ceilings that hold for them together.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Session {
    id: String,
    /// How many calls there may be.
    pub max_steps: Option<u64>,
    /// How long after the first they may go on.
    pub max_time: Option<Duration>,
    /// What they and the judge may cost.
    pub max_cost: Option<Cost>,
}

impl Session {
    /// A session with no ceilings yet.
    ///
    /// # Errors
    ///
    /// Returns a message unless `id` is 1 to 128 letters, digits, `-` and `_`.
    pub fn new(id: &str) -> Result<Self, String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=128).contains(&id.len()) || !id.bytes().all(is_plain) {
            return Err(format!("`{id}` is no session id; use 1 to 128 of A-Z a-z 0-9 - _"));
        }
        Ok(Self { id: id.into(), max_steps: None, max_time: None, max_cost: None })
    }

    /// A session with an id that no other has.
    pub fn unique() -> Self {
        Self { id: crate::Report::new().id, max_steps: None, max_time: None, max_cost: None }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Takes one step and `cost` out of what is left.
    ///
    /// # Errors
    ///
    /// Returns the reason if that would pass a ceiling, or if the ledger cannot be used.
    pub fn reserve(&self, state: &State, cost: Cost) -> Result<Reservation, String> {
        let mut left = None;
        self.update(state, |ledger| {
            let used = now().saturating_sub(Duration::from_millis(ledger.started_ms));
            left = self.max_time.map(|limit| limit.saturating_sub(used));
            let (id, total) = (&self.id, ledger.cost.plus(cost));
            match (self.max_steps, self.max_time, self.max_cost) {
                (Some(steps), ..) if ledger.steps >= steps => {
                    Err(format!("session {id} has used its {steps} steps (raise --max-steps)"))
                }
                (_, Some(time), _) if used >= time => {
                    Err(format!("session {id} has used its {} s (raise --max-seconds)", time.as_secs_f64()))
                }
                // With nothing left, not even a call of unknown cost may start.
                (.., Some(most)) if total > most || ledger.cost >= most => Err(format!(
                    "session {id} has spent {} of {most}, which leaves too little (raise --max-cost)",
                    ledger.cost
                )),
                _ => {
                    (ledger.steps, ledger.cost) = (ledger.steps + 1, total);
                    Ok(())
                }
            }
        })?;
        let deadline = left.and_then(|left| Instant::now().checked_add(left));
        Ok(Reservation { session: self.clone(), state: state.clone(), deadline })
    }

    fn update(
        &self,
        state: &State,
        change: impl FnOnce(&mut Ledger) -> Result<(), String>,
    ) -> Result<(), String> {
        let path: PathBuf =
            state.folder(FOLDER).map_err(text)?.join(&self.id).with_extension("json");
        // One lock serves all sessions: it is held for microseconds, and is no litter of theirs.
        let lock = path.with_file_name(".lock");
        let held = File::options().append(true).create(true).mode(0o600).open(&lock);
        let _held = held
            .and_then(|file| file.lock().map(|()| file))
            .map_err(sbx_policy::Error::state(&lock))
            .map_err(text)?;
        let fresh = Ledger {
            version: VERSION,
            started_ms: now().as_millis() as u64,
            steps: 0,
            cost: Cost::default(),
        };
        let mut ledger = State::load(&path, VERSION).map_err(text)?.unwrap_or(fresh);
        change(&mut ledger)?;
        state.save(&path, &ledger).map_err(text)
    }
}

/// One call's share of a session.
#[derive(Debug)]
pub struct Reservation {
    session: Session,
    state: State,
    deadline: Option<Instant>,
}

impl Reservation {
    /// When the session's time is up.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Replaces a part of the cost that was `reserved` with what was `spent`.
    ///
    /// # Errors
    ///
    /// Returns the reason if the ledger cannot be used.
    pub fn settle(&self, reserved: Cost, spent: Cost) -> Result<(), String> {
        self.session.update(&self.state, |ledger| {
            ledger.cost = ledger.cost.minus(reserved).plus(spent);
            Ok(())
        })
    }
}

/// What a session has used.
#[derive(Serialize, Deserialize)]
struct Ledger {
    version: u32,
    /// When its first call came, since 1970.
    started_ms: u64,
    steps: u64,
    /// In billionths.
    cost: Cost,
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn text(error: sbx_policy::Error) -> String {
    error.to_string()
}
