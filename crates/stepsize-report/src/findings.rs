//! Findings in plain words.

use serde_json::{Value, json};
use stepsize::{Cause, ColumnSize, Finding, Gain, HeavyRow};
use stepsize_io::{Names, count, quoted};

use crate::numbers::{loss, rounded};

/// A finding names at most this many rows or columns in its text.
const NAMED: usize = 3;

/// A finding in plain words.
pub fn describe(finding: &Finding, names: &Names) -> String {
    let gain = finding.gain.map(describe_gain).unwrap_or_default();
    match &finding.cause {
            Cause::HeavyRows { rows } => {
                let mut distinct = rows.clone();
                distinct.dedup_by_key(|row| row.rare.map_or(Err(row.row), |_| Ok(row.column)));
                let examples = list(distinct.iter().map(|row| describe_row(row, names)), "; ");
                let (count, them) = if rows.len() == 1 {
                    ("One row lowers".into(), "it")
                } else {
                    (format!("{} rows lower", rows.len()), "them")
                };
                let limit = finding.gain.map_or(String::new(), |Gain { max_lr: [before, after], .. }| {
                    format!(
                        " Without {them} the limit at batch 1 is {} times higher; {gain}.",
                        rounded(after / before, 2)
                    )
                });
                format!("{count} the stable rate: {examples}.{limit}")
            }
            Cause::Scales { smallest, largest } => {
                let size = |column: &ColumnSize| {
                    format!("{} in {}", rounded(column.size, 2), column_words(names, column.column))
                };
                let cause = match largest.size > 10.0 * smallest.size {
                    true => format!(
                        "The columns are on very different scales, from {} to {}",
                        size(smallest),
                        size(largest)
                    ),
                    false => format!("The columns are not centred at a size of 1 (up to {})", size(largest)),
                };
                match finding.gain {
 Some(_) => format!("{cause}. Standardised, {gain}."),
 None => format!("{cause}. Standardise them."),
}
            }
            Cause::ConstantColumns { columns } => {
                let named = list(columns.iter().map(|&column| column_words(names, column)), ", ");
                format!(
                    "Constant, and so of no use beside the intercept: {named}. Dropping that changes no prediction."
                )
            }
            Cause::Budget => {
                let left = finding.gain.map(|gain| share(gain, 0)).unwrap_or_default();
                format!(
                    "This budget ends {left}, as SGD is slow along flat directions. `solve` reaches the least training loss directly."
                )
            }
            Cause::OtherLoss { loss } => {
                let what = if loss.classifies() { "the labels of classes" } else { "counts" };
                format!("The target looks like {what}, but is fitted by squared error. If so, use the {loss} loss.")
            }
            Cause::Separable => "The classes are separable: the run puts every training row in its own. The loss then falls for as \
                long as the weights grow, so only the budget keeps them finite. Add a ridge or weight decay, or choose by \
                held-out loss."
                .into(),
            Cause::FewRows { rows, columns, is_held_out } => format!(
                "{} are few for {}, so the least training loss overfits. {}",
                count(*rows, "row"),
                count(*columns as u64, "column"),
                match is_held_out {
                    true => "Go by the held-out loss; a ridge or weight decay may lower it.",
                    false => "This plan is for the training loss: hold rows out to choose one for new rows.",
                }
            ),
            Cause::Overfit { lr, validation_loss: [worse, advised] } => format!(
                "The rate {} fits the training rows more closely, but its held-out loss is {} against {}.",
                rounded(*lr, 3),
                loss(*worse),
                loss(*advised)
            ),
            about_logs => crate::logs::finding(about_logs).unwrap_or_default(),
        }
}

/// A finding as plain values, with its `text`, and the `line` and `column_name` of each row and column.
pub fn details(finding: &Finding, names: &Names) -> Value {
    let mut fields = json!(finding);
    fields["text"] = describe(finding, names).into();
    if let Cause::HeavyRows { rows } = &finding.cause {
        for (i, heavy) in rows.iter().enumerate() {
            fields["rows"][i]["line"] = json!(names.lines.get(&heavy.row));
            fields["rows"][i]["column_name"] = names.column(heavy.column).into();
        }
    }
    if let Cause::Scales { smallest, largest } = &finding.cause {
        fields["smallest"]["column_name"] = names.column(smallest.column).into();
        fields["largest"]["column_name"] = names.column(largest.column).into();
    }
    fields
}

fn row_words(names: &Names, row: u64) -> String {
    match names.lines.get(&row) {
        Some(line) if names.is_text => format!("line {line}"),
        line => format!("row {}", line.unwrap_or(&row)),
    }
}

fn column_words(names: &Names, column: usize) -> String {
    match names.column(column) {
        number if number.parse::<u64>().is_ok() => format!("column {number}"),
        name => format!("column {}", quoted(&name)),
    }
}

fn percent(gain: Gain, side: usize) -> String {
    format!("{}%", rounded(100.0 * gain.excess[side], 2))
}

fn share(gain: Gain, side: usize) -> String {
    let of = if gain.of_initial_loss { " of the starting loss" } else { "" };
    let found = if gain.best_loss_is_bound { " found" } else { "" };
    format!("{}{of} above the least training loss{found}", percent(gain, side))
}

fn describe_gain(gain: Gain) -> String {
    let run = if gain.at_batch_1 { "a run at that batch" } else { "this budget" };
    match gain.helps() {
        true => format!("{run} ends {}, against {} now", share(gain, 1), percent(gain, 0)),
        false => "this plan already copes".into(),
    }
}

fn describe_row(row: &HeavyRow, names: &Names) -> String {
    let (place, column) = (row_words(names, row.row), column_words(names, row.column));
    match row.rare {
        Some(1) => format!("{place} is the only one with {column}"),
        Some(count) => format!("{place} is one of only {count} with {column}"),
        None => format!("{place} is {} standard deviations out in {column}", rounded(row.deviations, 2)),
    }
}

/// The first few items, and how many more there are.
fn list(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = items.len().checked_sub(NAMED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    items.take(NAMED).chain(more).collect::<Vec<_>>().join(separator)
}
