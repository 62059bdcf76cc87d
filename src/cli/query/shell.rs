//! The shell, as the process that has the store runs it.
//!
//! The line editor is always in the process of the user's terminal, which may be another one. It stands in for
//! standard input, on which it sends each [`Order`] as a line; a [`Prompt`] goes back to it among the messages.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use serde::{Deserialize, Serialize};
use settee::query::syntax::{Quoted, is_plain_name};

use super::editor;
use super::script::Script;
use super::session::Session;
use crate::cli::{Context, Failure, Result, Status, rows};

/// Starts a prompt. No message can, because control characters in messages are spelled out.
pub const PROMPT_MARK: u8 = 0;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Run(String),
    /// Ends the statements that are running.
    Stop,
}

/// Says that the shell is ready for statements.
#[derive(Default, Serialize, Deserialize)]
pub struct Prompt {
    pub in_transaction: bool,
    /// As they would be typed.
    pub keyspaces: Vec<String>,
}

pub fn run(mut session: Session, context: &mut Context) -> Result<Status> {
    if context.guest.is_none() {
        editor::install(context)?;
    }
    session.is_interactive = true;
    session.look_for_store(context)?;
    let orders = listen(context);
    context
        .stderr
        .say("End each statement with ; Tab completes, Ctrl-C stops a statement, and Ctrl-D leaves");
    loop {
        let prompt = rows::to_json(&prompt(&session))?;
        let sent = context.stderr.write_unescaped([&[PROMPT_MARK], &prompt[..], b"\n"].concat());
        let (Ok(()), Ok((text, stop))) = (sent, orders.recv()) else { return Ok(session.end(context)) };
        let ready = session.look_for_store(context).and_then(|()| session.prepare_for(&text, context));
        if context.store.take_owner().is_some() {
            return Err(Failure::Failed(
                "another process has just created the store; start the shell again".into(),
            ));
        }
        match ready.and_then(|()| session.run(&Script { name: None, text }, &stop, context)) {
            Err(Failure::ClosedPipe) => return Ok(session.end(context)),
            Err(failure) => _ = failure.report(&context.stderr),
            Ok(_) => {}
        }
    }
}

/// The texts to run, each with the flag that stops it.
fn listen(context: &mut Context) -> mpsc::Receiver<(String, Arc<AtomicBool>)> {
    let input = BufReader::new(std::mem::replace(&mut context.stdin, Box::new(std::io::empty())));
    let (sender, receiver) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let mut stop = Arc::new(AtomicBool::new(false));
        for order in input.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            match order {
                Order::Stop => stop.store(true, Ordering::Relaxed),
                Order::Run(text) => {
                    stop = Arc::default();
                    let _ = sender.send((text, stop.clone()));
                }
            }
        }
        // The editor has gone.
        stop.store(true, Ordering::Relaxed);
    });
    receiver
}

fn prompt(session: &Session) -> Prompt {
    let typed = |name: &str| if is_plain_name(name) { name.to_owned() } else { Quoted(name).to_string() };
    let catalog = session.store().map(|store| store.catalog()).unwrap_or_default();
    let keyspaces = catalog.collections().iter().map(|info| match &info.name {
        name if info.is_default() => typed(&name.bucket),
        name if (&*name.bucket, &*name.scope) == session.global().scope.names() => typed(&name.collection),
        name => [&name.bucket, &name.scope, &name.collection].map(|part| typed(part)).join("."),
    });
    Prompt { in_transaction: session.in_transaction(), keyspaces: keyspaces.collect() }
}
