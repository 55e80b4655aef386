//! Counts the work of an expression, and ends it at a limit.
//!
//! jaq asks its context for the program at every term that it evaluates, and does all else through
//! our values, so those two places see all the work. A limit unwinds the stack: many of jaq's calls
//! cannot return an error, and no `try` of the expression can catch it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::thread;

use jaq_core::data::HasLut;
use jaq_core::{DataT, Lut};

use super::Failure;
use super::value::Value;

const TEXT_BYTES_IN_A_STEP: usize = 16;
/// What an expression may use of its caller's stack, of which we know little.
const BORROWED_STACK_BYTES: usize = 256 << 10;
const MOST_STACK_BYTES: usize = 16 << 20;
/// An output rises uncounted through each call that is open, so beyond the borrowed stack, every
/// operation takes one more step for so many bytes of it.
const STACK_BYTES_IN_A_STEP: usize = 64 << 10;
/// The rest is for what recurses without being counted, such as a drop. Unused pages cost nothing.
const LARGE_STACK_BYTES: usize = 128 << 20;
/// A tail call that leaves work for later takes no stack, but keeps a context on the heap. That
/// takes more memory than a step should, so an expression may hold one for so many of its steps.
const STEPS_FOR_A_CONTEXT: usize = 8;

#[derive(Clone, Copy)]
struct Limits {
    steps: usize,
    stack_start: usize,
    stack_bytes: usize,
}

thread_local! {
    static STEPS_TAKEN: Cell<usize> = const { Cell::new(0) };
    static LIMITS: Cell<Limits> = const {
        Cell::new(Limits { steps: 0, stack_start: 0, stack_bytes: 0 })
    };
}

/// Tells jaq our types.
pub(super) struct Jq;

impl DataT for Jq {
    type V<'a> = Value;
    type Data<'a> = Context<'a>;
}

/// Each of jaq's contexts holds a clone, so the `Rc` counts them.
#[derive(Clone)]
#[expect(
    clippy::redundant_allocation,
    reason = "the `Rc` is there for its count"
)]
pub(super) struct Context<'a>(Rc<&'a Lut<Jq>>);

impl<'a> Context<'a> {
    pub fn new(program: &'a Lut<Jq>) -> Self {
        Self(Rc::new(program))
    }
}

impl<'a> HasLut<'a, Jq> for Context<'a> {
    fn lut(&self) -> &'a Lut<Jq> {
        charge(1);
        if Rc::strong_count(&self.0) > LIMITS.get().steps / STEPS_FOR_A_CONTEXT {
            stop(Failure::Recursion);
        }
        *self.0
    }
}

/// Ends the expression. Unlike a panic, it prints nothing.
#[cold]
pub(super) fn stop(failure: Failure) -> ! {
    resume_unwind(Box::new(failure))
}

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Call it before work whose size the expression chooses.
pub(super) fn charge(steps: usize) {
    let limits = LIMITS.get();
    let stack_bytes = stack_position().abs_diff(limits.stack_start);
    let for_depth = stack_bytes.saturating_sub(BORROWED_STACK_BYTES) / STACK_BYTES_IN_A_STEP;
    let taken = (STEPS_TAKEN.get() + for_depth).saturating_add(steps);
    STEPS_TAKEN.set(taken);
    if taken > limits.steps {
        stop(Failure::Steps(limits.steps));
    } else if stack_bytes > limits.stack_bytes {
        stop(Failure::Recursion);
    }
}

pub(super) fn charge_text(bytes: usize) {
    charge(1 + bytes / TEXT_BYTES_IN_A_STEP);
}

/// Runs `work`, which must have no effect: if it needs much stack, it is begun again on a large one.
pub(super) fn within<T: Send>(
    steps: usize,
    work: impl Fn() -> Result<T, Failure> + Sync,
) -> Result<T, Failure> {
    let attempt = |stack_bytes: usize| {
        STEPS_TAKEN.set(0);
        LIMITS.set(Limits {
            steps,
            stack_start: stack_position(),
            stack_bytes,
        });
        catch_unwind(AssertUnwindSafe(&work)).unwrap_or_else(|cause| {
            let failure = cause.downcast::<Failure>();
            Err(failure.map_or(Failure::Panicked, |failure| *failure))
        })
    };
    match attempt(BORROWED_STACK_BYTES) {
        Err(Failure::Recursion) => on_a_large_stack(|| attempt(MOST_STACK_BYTES)),
        result => result,
    }
}

/// # Panics
/// If the system gives no thread. That is not the message's fault, so it must not reject it.
pub(super) fn on_a_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("jq".into());
        let thread = builder
            .stack_size(LARGE_STACK_BYTES)
            .spawn_scoped(scope, work)
            .expect("the system gives a thread for a jq expression");
        thread.join().unwrap_or_else(|cause| resume_unwind(cause))
    })
}
