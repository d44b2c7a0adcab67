//! Decides from what a column holds whether it is numbers, categories or neither.

use std::collections::{BTreeSet, HashMap};

use stepsize::{Error, Result};
use unicode_normalization::UnicodeNormalization;

use super::choose::Role;
use super::survey::Survey;
use crate::MAX_LEVELS;
use crate::message::{grouped, quoted, refuse};
use crate::text::cell::{is_date, is_dressed_number, is_number};

/// With fewer different words than this, a column is too small to be told from categories.
const FEW_WORDS: usize = 10;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Verdict {
    Numbers,
    Categories,
    /// Left out, for this reason.
    Useless(String),
    /// Left out on request, or a target or the weights.
    Aside,
}

/// Whether a column of this name is an identifier if it holds whole numbers that all differ.
pub(super) fn names_a_counter(name: &str) -> bool {
    let name = name.to_lowercase();
    ["id", "index", "row", "rownames", "#", "no", "no."].contains(&name.as_str())
        || name.ends_with("_id")
        || name.ends_with(" id")
}

/// Two categories that differ only in letter case, letter width, spacing or a full stop.
pub(super) fn lookalikes(levels: &BTreeSet<String>) -> Option<(&String, &String)> {
    let key = |level: &String| -> String {
        level
            .trim_end_matches('.')
            .nfkc()
            .filter(|c| !c.is_whitespace())
            .flat_map(char::to_lowercase)
            .collect()
    };
    let mut seen = HashMap::new();
    levels.iter().find_map(|level| Some((seen.insert(key(level), level)?, level)))
}

/// The error for a word where a number belongs.
pub(super) fn stray_word(unit: &str, line: u64, column: &str, word: &str, is_feature: bool) -> Error {
    let remedy = if word.parse::<f64>().is_ok_and(|value| !value.is_finite()) {
        "every value must be finite"
    } else if is_number(word) {
        "the first rows do not show this decimal mark; give it with --decimal"
    } else if is_dressed_number(word) {
        "save the column as plain numbers"
    } else if is_feature {
        "mend it, call it missing with --na, or use --drop or --categorical on the column"
    } else {
        "mend it, or call it missing with --na"
    };
    Error::Source(format!(
        "{unit} {line}, column {}: {} is not a number; {remedy}",
        quoted(column),
        quoted(word)
    ))
}

/// Judges column `j`, whose header cell is `written` and whose name in messages is `name`.
pub(super) fn judge(survey: &Survey, j: usize, role: Role, written: &str, name: &str) -> Result<Verdict> {
    let (column, numbers) = (&survey.columns[j], survey.numbers(j));
    let useless = |reason: &str| Ok(Verdict::Useless(reason.into()));
    let stray = |(line, word): &(u64, String)| {
        Err(stray_word(survey.lines.unit(), *line, name, word, role != Role::Response))
    };
    match (role, &column.first_word) {
        (Role::Dropped, _) => return Ok(Verdict::Aside),
        (Role::Response, None) if numbers == 0 => refuse!("column {} is empty", quoted(name)),
        (Role::Response, None) => return Ok(Verdict::Aside),
        (Role::Response, Some((_, word))) if numbers == 0 && !is_dressed_number(word) => {
            refuse!(
                "column {} holds text, such as {}; targets and weights must be numbers",
                quoted(name),
                quoted(word)
            )
        }
        (Role::Response, Some(first)) => return stray(first),
        (_, None) if numbers == 0 => return useless("empty"),
        _ => {}
    }
    let is_index = j == 0 && written.is_empty()
        || written.starts_with("Unnamed: 0")
        || written.starts_with("__index_level_");
    if role == Role::Open && is_index {
        return useless("an unnamed index");
    }
    let Some(first) = &column.first_word else {
        let counts =
            role == Role::Open && survey.rows >= FEW_WORDS as u64 && survey.counters.iter().any(|c| c.0 == j);
        return if counts { useless("an identifier") } else { Ok(Verdict::Numbers) };
    };
    let levels = column.levels.len();
    let most = |test: fn(&str) -> bool| 2 * column.levels.iter().filter(|word| test(word)).count() > levels;
    if role != Role::Categorical {
        let mostly_words = column.words > numbers;
        let all_differ =
            levels >= FEW_WORDS && 2 * levels as u64 > column.words && 10 * column.words > numbers;
        if role == Role::Open && mostly_words && most(is_date) {
            return useless("dates or times");
        }
        // Codes such as 1, 2 and "3+" may be categories, but many different numbers are not.
        if !is_number(&first.1) && is_dressed_number(&first.1) && most(is_dressed_number)
            || levels > FEW_WORDS && most(is_dressed_number)
            || !mostly_words && !all_differ
        {
            return match column.levels.iter().filter(|word| !is_number(word)).min() {
                Some(word) if is_number(&first.1) => refuse!(
                    "column {} mixes numbers with text such as {}; call that missing with --na, or use --drop \
                     or --categorical on the column",
                    quoted(name),
                    quoted(word)
                ),
                _ => stray(first),
            };
        }
        if role == Role::Open && all_differ {
            return useless("an identifier or free text");
        }
    }
    match (column.has_too_many_levels(), role) {
        (true, Role::Open) => {
            useless(&format!("free text, or over {} categories", grouped(MAX_LEVELS as u64)))
        }
        (true, _) => refuse!(
            "column {} has more than the limit of {} categories",
            quoted(name),
            grouped(MAX_LEVELS as u64)
        ),
        (false, _) => Ok(Verdict::Categories),
    }
}
