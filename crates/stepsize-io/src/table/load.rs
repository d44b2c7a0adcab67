//! From a table to a dataset: survey the columns, settle the missing values, then encode.

use std::collections::BTreeSet;

use stepsize::Result;

use super::choose::{Role, Roles};
use super::encoder::Unseen;
use super::joined::Joined;
use super::judge::{Verdict, judge, lookalikes, names_a_counter};
use super::survey::Survey;
use super::{Block, Encoder, Header, Mode, Table, Targets, has_all, unique_names, word_index};
use crate::account::listed;
use crate::chunk::Sink;
use crate::dataset::Rows;
use crate::memory::large_room;
use crate::message::{count, grouped, quoted, refuse};
use crate::{
    Account, Dataset, Encoding, Feature, LeftOut, Lines, MAX_COLUMNS, Missing, OneHot, ReadOptions, memory,
};

const ONE_CATEGORY: &str = "one category only";

/// Past this size, held blocks are packed into allocations that are large enough for huge pages.
const SLAB_BYTES: usize = 16 << 20;

/// A table under way.
struct Loader<'a> {
    table: Box<dyn Table + 'a>,
    header: Header,
    names: Vec<String>,
    roles: Roles,
    modes: Vec<Mode>,
    budget: u64,
    /// All blocks, if they fit in the budget.
    held: Option<Vec<Block>>,
    account: Account,
}

pub(crate) fn load<'a>(
    mut table: Box<dyn Table + 'a>,
    targets: Option<Targets>,
    options: &ReadOptions,
) -> Result<Dataset<'a>> {
    let own = table.header().targets.filter(|own| options.target.is_empty() || options.target == own.names);
    let mut joined = 0;
    if let Some(targets) = targets.or(own) {
        joined = targets.names.len();
        table = Box::new(Joined(table, targets));
    }
    let header = table.header();
    let names = unique_names(&header.names);
    let mut roles = Roles::new(&names, joined, options)?;
    let mut account = Account {
        targets: roles.targets.iter().map(|&j| names[j].clone()).collect(),
        weights: roles.weights.map(|j| names[j].clone()),
        notes: header.notes.clone(),
        ..Account::default()
    };
    let repeats: Vec<_> =
        names.iter().zip(&header.names).filter(|(new, old)| new != old && !old.is_empty()).collect();
    if !repeats.is_empty() {
        account
            .notes
            .push(format!("repeated names became {}", listed(repeats.iter().map(|pair| pair.0.clone()))));
    }
    for &(j, reason) in &header.unusable {
        match std::mem::replace(&mut roles.of[j], Role::Dropped) {
            Role::Open => account.left_out.push(LeftOut { column: names[j].clone(), reason: reason.into() }),
            Role::Dropped => {}
            _ => refuse!("column {} holds {reason}, not numbers", quoted(&names[j])),
        }
    }
    let mode = |role: &Role| match role {
        Role::Dropped => Mode::Skip,
        Role::Categorical => Mode::Text,
        _ => Mode::Any,
    };
    let modes = roles.of.iter().map(mode).collect();
    let budget = memory::budget(options.memory);
    Loader { table, header, names, roles, modes, budget, held: None, account }.run(options.missing)
}

/// Keeps a block, `packed` into a slab of huge pages if asked. For a large binary table, touching ordinary
/// pages would take longer than reading it; text touches them on all threads, as it is parsed.
fn hold(held: &mut Vec<Block>, block: Block, packed: bool) {
    match held.last_mut() {
        _ if !packed => held.push(block),
        Some(slab) if slab.cells.len() + block.cells.len() <= slab.cells.capacity() => slab.append(block),
        _ => {
            let mut slab =
                Block { cells: large_room(SLAB_BYTES / size_of::<f64>()), ..Block::new(block.width) };
            slab.append(block);
            held.push(slab);
        }
    }
}

impl<'a> Loader<'a> {
    fn run(mut self, missing: Missing) -> Result<Dataset<'a>> {
        let (mut survey, mut verdicts) = self.judge_columns()?;
        // A column that says nothing must not cost the rows that it leaves blank.
        for (verdict, column) in verdicts.iter_mut().zip(&survey.columns) {
            if *verdict == Verdict::Categories && column.levels.len() < 2 && missing != Missing::Fill {
                *verdict = Verdict::Useless(ONE_CATEGORY.into());
            }
        }
        let features =
            (0..verdicts.len()).filter(|&j| matches!(verdicts[j], Verdict::Numbers | Verdict::Categories));
        let responses = self.roles.targets.iter().chain(&self.roles.weights).copied();
        let gapped: Vec<usize> =
            features.chain(responses).filter(|&j| survey.columns[j].absent > 0).collect();
        let (filled, fatal): (Vec<usize>, Vec<usize>) =
            gapped.iter().partition(|&&j| missing == Missing::Fill && verdicts[j] != Verdict::Aside);
        let first_gap = gapped.iter().filter_map(|&j| Some((survey.columns[j].first_absent?, j))).min();
        if let (Missing::Error, Some((line, j))) = (missing, first_gap) {
            refuse!(
                "{} {line}, column {}: the value is missing",
                survey.lines.unit(),
                quoted(&self.names[j])
            );
        }
        if !filled.is_empty() {
            let gaps = self.gaps(&survey, &filled);
            self.account.notes.push(format!("missing values became the mean, or a category: {gaps}"));
        }
        self.account.rows = survey.rows;
        if !fatal.is_empty() {
            self.drop_incomplete(&mut survey, &fatal, &verdicts)?;
        }
        let encoding = self.encoding(&survey, &verdicts, missing)?;
        self.encode(encoding, survey.lines, fatal)
    }

    fn survey(&mut self) -> Result<Survey> {
        let counters = (0..self.names.len()).filter(|&j| names_a_counter(&self.names[j]));
        let mut survey = Survey::new(self.names.len(), self.header.is_text, counters);
        let mut bytes = 0;
        self.held = Some(Vec::new());
        self.table.scan(&self.modes, &mut |block| {
            survey.add(&block);
            if let Some(held) = &mut self.held {
                bytes += block.bytes();
                hold(held, block, !self.header.is_text && bytes > SLAB_BYTES as u64);
                self.held.take_if(|_| bytes > self.budget);
            }
            Ok(())
        })?;
        if survey.rows == 0 {
            refuse!("there are no rows of data");
        }
        Ok(survey)
    }

    /// Surveys the table; twice if categories hold numbers, whose spelling is then needed.
    fn judge_columns(&mut self) -> Result<(Survey, Vec<Verdict>)> {
        loop {
            let survey = self.survey()?;
            let verdict =
                |j: usize| judge(&survey, j, self.roles.of[j], &self.header.names[j], &self.names[j]);
            let verdicts = (0..self.names.len()).map(verdict).collect::<Result<Vec<_>>>()?;
            let mut settled = true;
            for j in
                (0..verdicts.len()).filter(|&j| verdicts[j] == Verdict::Categories && survey.numbers(j) > 0)
            {
                (self.modes[j], settled) = (Mode::Text, false);
            }
            if settled {
                return Ok((survey, verdicts));
            }
        }
    }

    /// Some columns with their numbers of missing values, the worst first.
    fn gaps(&self, survey: &Survey, columns: &[usize]) -> String {
        let mut columns = columns.to_vec();
        columns.sort_by_key(|&j| std::cmp::Reverse(survey.columns[j].absent));
        listed(columns.iter().map(|&j| format!("{} ({})", self.names[j], grouped(survey.columns[j].absent))))
    }

    /// Counts the rows with a value in each of the `needed` columns, and keeps only their lines
    /// and categories.
    fn drop_incomplete(&mut self, survey: &mut Survey, needed: &[usize], verdicts: &[Verdict]) -> Result<()> {
        let (mut rows, mut lines) = (0, Lines::new(self.header.is_text));
        let categories: Vec<usize> =
            (0..verdicts.len()).filter(|&j| verdicts[j] == Verdict::Categories).collect();
        categories.iter().for_each(|&j| survey.columns[j].levels.clear());
        let mut visit = |block: &Block| {
            let mut used = vec![false; block.words.len()];
            for (line, cells) in block.rows() {
                if has_all(cells, needed) {
                    rows += 1;
                    lines.insert(line);
                    let words = categories
                        .iter()
                        .filter(|&&j| cells[j].is_nan())
                        .filter_map(|&j| word_index(cells[j]));
                    words.for_each(|word| used[word] = true);
                }
            }
            for ((j, text), _) in block.words.iter().zip(used).filter(|(_, used)| *used) {
                survey.columns[*j].levels.insert(text.clone());
            }
            Ok(())
        };
        match &self.held {
            Some(blocks) => blocks.iter().try_for_each(visit)?,
            None => self.table.scan(&self.modes, &mut |block| visit(&block))?,
        }
        let gaps = self.gaps(survey, needed);
        if rows == 0 {
            refuse!("every row lacks a value, in {gaps}; use --drop on such columns, or --missing fill");
        }
        (self.account.rows, self.account.dropped_rows, survey.lines) = (rows, survey.rows - rows, lines);
        let dropped = count(survey.rows - rows, "row");
        self.account.notes.push(format!("dropped {dropped} with a missing value (see --missing): {gaps}"));
        Ok(())
    }

    fn encoding(&mut self, survey: &Survey, verdicts: &[Verdict], missing: Missing) -> Result<Encoding> {
        let (mut numbers, mut categories) = (Vec::new(), Vec::new());
        for (j, verdict) in verdicts.iter().enumerate() {
            let (name, column) = (self.names[j].clone(), &survey.columns[j]);
            let mut leave_out = |reason: &str| {
                self.account.left_out.push(LeftOut { column: name.clone(), reason: reason.into() })
            };
            match verdict {
                Verdict::Numbers => {
                    let fill = (missing == Missing::Fill).then(|| survey.sums[j] / survey.numbers(j) as f64);
                    numbers.push(Feature::Number { name, fill });
                }
                Verdict::Categories => {
                    let mut levels: BTreeSet<String> = column.levels.iter().cloned().collect();
                    levels.extend((missing == Missing::Fill && column.absent > 0).then(String::new));
                    if levels.len() < 2 {
                        leave_out(ONE_CATEGORY);
                        continue;
                    }
                    if let Some((a, b)) = lookalikes(&levels) {
                        let note = format!(
                            "{name} has the categories {} and {}, which look alike but are kept apart",
                            quoted(a),
                            quoted(b)
                        );
                        self.account.notes.push(note);
                    }
                    self.account.one_hot.push(OneHot { column: name.clone(), levels: levels.len() });
                    categories.push(Feature::Category { name, levels: levels.into_iter().collect() });
                }
                // A separator at the end of each line makes a column that nobody meant.
                Verdict::Useless(_) if self.header.names[j].is_empty() && column.absent == survey.rows => {}
                Verdict::Useless(reason) => leave_out(reason),
                Verdict::Aside => {}
            }
        }
        numbers.append(&mut categories);
        let encoding = Encoding::Named(numbers);
        match encoding.width() {
            0 => refuse!(
                "no column is left to predict from{}",
                self.account.details().iter().map(|line| format!("; {line}")).collect::<String>()
            ),
            width if width > MAX_COLUMNS => {
                refuse!(
                    "one-hot text makes {}, and the limit is {}",
                    count(width as u64, "column"),
                    grouped(MAX_COLUMNS as u64)
                )
            }
            _ => Ok(encoding),
        }
    }

    fn encode(self, encoding: Encoding, lines: Lines, needed: Vec<usize>) -> Result<Dataset<'a>> {
        let Self { table, roles, held, account, .. } = self;
        let mut encoder = Encoder::new(encoding.features(), &self.names, lines.unit())?;
        (encoder.targets, encoder.weights, encoder.needed) = (roles.targets, roles.weights, needed);
        let values = account.rows * encoder.values_per_row() as u64;
        let rows = match held.filter(|_| 8 * values <= self.budget) {
            Some(blocks) => Rows::Held(encoder.encode_all(blocks)?),
            None => Rows::Streamed(Box::new(move |drain| {
                let mut sink = Sink { chunk: encoder.empty_chunk(), drain: Some(drain) };
                table.scan(&encoder.modes(), &mut |block| {
                    encoder.encode(&block, &mut sink, &mut Unseen::new())
                })?;
                sink.flush()
            })),
        };
        Ok(Dataset { account, encoding, lines, rows })
    }
}
