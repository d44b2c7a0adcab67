//! What trackers call the step, the rate and the loss.

use super::LogOptions;

/// What a loss was measured on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    Validation,
    Training,
    /// The name does not say.
    Unknown,
}

/// What a series of a log holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Step,
    Rate,
    Loss(Split),
}

/// Counters, the best first. The `_step` of Weights & Biases counts calls, so any counter of updates comes
/// before it.
const STEPS: [&str; 13] = [
    "global step",
    "optimizer step",
    "num updates",
    "update",
    "iter",
    "iter num",
    "iteration",
    "iterations",
    "step",
    "steps",
    "it",
    "_step",
    "epoch",
];

const VALIDATION: [&str; 7] = ["val", "valid", "validation", "eval", "evaluation", "dev", "test"];
const TRAINING: [&str; 3] = ["train", "training", "trainer"];
const LOSSES: [&str; 5] = ["loss", "nll", "xent", "crossentropy", "valloss"];

/// Words that change nothing in what a name means.
const NEUTRAL: [&str; 7] = ["step", "epoch", "batch", "avg", "mean", "total", "metrics"];

/// Words that make a name something other than a loss or a rate.
const OTHERS: [&str; 10] =
    ["min", "max", "best", "std", "scale", "scaler", "momentum", "decay", "wd", "grad"];

fn words(name: &str) -> Vec<String> {
    let spaced = name.replace("Loss", " loss").replace("Rate", " rate").to_lowercase();
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// The role of a name, and its rank among names of that role: the lowest is the most usual.
pub(super) fn role(name: &str, options: &LogOptions) -> Option<(Role, usize)> {
    let words = words(name);
    let has = |some: &[&str]| words.iter().any(|word| some.contains(&word.as_str()));
    let split = match () {
        _ if has(&VALIDATION) || has(&["valloss"]) => Split::Validation,
        _ if has(&TRAINING) => Split::Training,
        _ => Split::Unknown,
    };
    let named = [
        (&options.step_column, Role::Step),
        (&options.lr_column, Role::Rate),
        (&options.loss_column, Role::Loss(split)),
    ];
    if let Some((_, role)) = named.iter().find(|(given, _)| given.as_deref() == Some(name)) {
        return Some((*role, 0));
    }
    let is_in = |word: &str, lists: &[&[&str]]| lists.iter().any(|list| list.contains(&word));
    let own: Vec<&str> = words.iter().map(String::as_str).filter(|word| !is_in(word, &[&TRAINING])).collect();
    let counter = if name == "_step" { name.into() } else { own.join(" ") };
    let extra = own.iter().filter(|word| !is_in(word, &[&VALIDATION, &NEUTRAL])).count();
    match STEPS.iter().position(|step| *step == counter) {
        Some(rank) => options.step_column.is_none().then_some((Role::Step, rank)),
        None if has(&OTHERS) => None,
        None if has(&LOSSES) => options
            .loss_column
            .is_none()
            .then_some((Role::Loss(split), 2 * extra + usize::from(has(&["test"])))),
        None if has(&["lr", "learningrate"]) => options.lr_column.is_none().then_some((Role::Rate, extra)),
        None if has(&["learning"]) && has(&["rate"]) => {
            options.lr_column.is_none().then_some((Role::Rate, extra - 1))
        }
        None => None,
    }
}

/// Whether a counter counts passes over the data.
pub(super) fn counts_epochs(name: &str) -> bool {
    words(name).last().is_some_and(|word| word == "epoch")
}

/// Whether a folder or a cell names the part of the data that the values in it belong to.
pub(super) fn is_split(name: &str) -> bool {
    let name = name.to_lowercase();
    VALIDATION.contains(&name.as_str()) || TRAINING.contains(&name.as_str())
}

/// Whether a table with these columns is a training log: it has steps, rates and losses.
pub(crate) fn is_log(names: &[String]) -> bool {
    let roles: Vec<Role> =
        names.iter().filter_map(|name| Some(role(name, &LogOptions::default())?.0)).collect();
    roles.contains(&Role::Step)
        && roles.contains(&Role::Rate)
        && roles.iter().any(|role| matches!(role, Role::Loss(_)))
}
