//! From a table to a dataset: survey the columns, settle which rows stay, then encode.

use stepsize::Result;

use super::choose::{Role, Roles};
use super::features::encoding;
use super::joined::Joined;
use super::judge::{Verdict, first_mode, holds_numbers_as_text, judge};
use super::survey::Survey;
use super::{Block, Declared, Encoder, Header, Mode, Table, Tally, Targets, has_all, unique_names};
use crate::account::listed;
use crate::chunk::Sink;
use crate::dataset::Rows;
use crate::logs::is_log;
use crate::memory::large_room;
use crate::message::{count, quoted, refuse};
use crate::{Account, Dataset, Encoding, LeftOut, Lines, Missing, ReadOptions, memory};

/// Past this size, held blocks are packed into allocations that are large enough for huge pages.
const SLAB_BYTES: usize = 16 << 20;

/// The rows that are left out.
#[derive(Default)]
struct Filter {
    /// Those on these lines.
    totals: Vec<u64>,
    /// Those that lack a value in one of these columns.
    needed: Vec<usize>,
}

impl Filter {
    fn apply(&self, block: &mut Block) {
        if !self.totals.is_empty() || !self.needed.is_empty() {
            block.retain(|line, cells| has_all(cells, &self.needed) && !self.totals.contains(&line));
        }
    }
}

/// A table under way.
struct Loader<'a> {
    table: Box<dyn Table + 'a>,
    header: Header,
    names: Vec<String>,
    roles: Roles,
    modes: Vec<Mode>,
    filter: Filter,
    budget: u64,
    /// All blocks, if they fit in the budget.
    held: Option<Vec<Block>>,
    account: Account,
}

pub(crate) fn load<'a>(
    table: Box<dyn Table + 'a>,
    targets: Option<Targets>,
    options: &ReadOptions,
) -> Result<Dataset<'a>> {
    let (table, joined) = Joined::with(table, targets, &options.target);
    let header = table.header();
    let names = unique_names(&header.names);
    if options.columns.is_empty() && header.is_text && is_log(&names) {
        refuse!(
            "this is a training log, with steps, rates and losses; give it with --logs, or to Profile.from_logs. \
             To train on it as a table, name its inputs with --columns"
        );
    }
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
    for (&j, declared) in &header.declared {
        match (declared, roles.of[j]) {
            (Declared::Unusable(reason), Role::Open) => {
                roles.of[j] = Role::Dropped;
                account.left_out.push(LeftOut { column: names[j].clone(), reason: (*reason).into() });
            }
            (_, Role::Dropped) => {}
            _ => header.check_usable(j)?,
        }
    }
    let modes = (0..names.len()).map(|j| first_mode(roles.of[j], header.declared.get(&j))).collect();
    let (filter, budget) = (Filter::default(), memory::budget(options.memory));
    Loader { table, header, names, roles, modes, filter, budget, held: None, account }.run(options.missing)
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
        let mut survey = self.read()?;
        if survey.rows == 0 {
            refuse!("there are no rows of data");
        }
        let is_misread = |j: &usize| {
            self.header.declared.get(j) == Some(&Declared::Text)
                && self.modes[*j] == Mode::Text
                && !matches!(self.roles.of[*j], Role::Categorical | Role::Labels)
                && holds_numbers_as_text(&survey, *j, self.roles.of[*j])
        };
        survey = self.read_again((0..self.names.len()).filter(is_misread).collect(), Mode::Any, survey)?;
        self.filter.totals = survey.totals();
        if !self.filter.totals.is_empty() {
            let lines =
                listed(self.filter.totals.iter().map(|line| format!("{} {line}", survey.lines.unit())));
            self.account.notes.push(format!("left out as the totals of the other rows: {lines}"));
            self.account.total_rows = self.filter.totals.len() as u64;
            survey = self.refilter()?;
        }
        // Among categories, the spelling of a number counts, and so does the word NA.
        let mut verdicts = self.judge(&survey)?;
        let is_misread = |&j: &usize| {
            (verdicts[j] == Verdict::Categories && self.modes[j] == Mode::Any)
                && (survey.numbers(j) > 0 || survey.columns[j].has_na)
        };
        survey = self.read_again((0..self.names.len()).filter(is_misread).collect(), Mode::Text, survey)?;
        let is_category = |j: &usize| verdicts[*j] == Verdict::Categories && self.modes[*j] == Mode::Text;
        for j in (0..self.names.len()).filter(is_category).collect::<Vec<_>>() {
            verdicts[j] = judge(&survey, &self.header, j, (self.roles.of[j], Mode::Text), &self.names[j])?;
        }
        survey = self.drop_incomplete(survey, &verdicts, missing)?;
        self.account.rows = survey.rows;
        let columns = (&self.header, self.names.as_slice(), &self.roles);
        let encoding = encoding(columns, &survey, &verdicts, missing, &mut self.account)?;
        self.encode(encoding, survey.lines)
    }

    /// Surveys the rows that the filter keeps, and holds them if they fit.
    fn read(&mut self) -> Result<Survey> {
        let (mut survey, mut bytes) = (Survey::new(&self.header), 0);
        self.held = Some(Vec::new());
        self.table.scan(&self.modes, &mut |mut block| {
            self.filter.apply(&mut block);
            survey.add(&block);
            if let Some(held) = &mut self.held {
                bytes += block.bytes();
                hold(held, block, !self.header.is_text && bytes > SLAB_BYTES as u64);
                self.held.take_if(|_| bytes > self.budget);
            }
            Ok(())
        })?;
        Ok(survey)
    }

    /// Reads the table again if there are `columns` to read in another mode.
    fn read_again(&mut self, columns: Vec<usize>, mode: Mode, survey: Survey) -> Result<Survey> {
        columns.iter().for_each(|&j| self.modes[j] = mode);
        if columns.is_empty() { Ok(survey) } else { self.read() }
    }

    /// The survey after the filter has changed.
    fn refilter(&mut self) -> Result<Survey> {
        let Some(held) = &mut self.held else { return self.read() };
        let mut survey = Survey::new(&self.header);
        for block in held {
            self.filter.apply(block);
            survey.add(block);
        }
        Ok(survey)
    }

    fn judge(&self, survey: &Survey) -> Result<Vec<Verdict>> {
        let verdict =
            |j: usize| judge(survey, &self.header, j, (self.roles.of[j], self.modes[j]), &self.names[j]);
        (0..self.names.len()).map(verdict).collect()
    }

    /// Leaves out the rows that lack a target or a weight, or under [`Missing::Drop`] any value in use.
    fn drop_incomplete(&mut self, survey: Survey, verdicts: &[Verdict], missing: Missing) -> Result<Survey> {
        // A column that says nothing must not cost the rows that it leaves blank.
        let is_feature = |&j: &usize| {
            verdicts[j] == Verdict::Numbers
                || verdicts[j] == Verdict::Categories && survey.columns[j].levels.len() > 1
        };
        let features = (0..verdicts.len()).filter(is_feature).filter(|_| !missing.keeps_rows());
        let responses = self.roles.targets.iter().chain(&self.roles.weights).copied();
        self.filter.needed = features.chain(responses).filter(|&j| survey.columns[j].absent > 0).collect();
        let gaps = self.filter.needed.iter().filter_map(|&j| Some((survey.columns[j].first_absent?, j)));
        let Some((line, j)) = gaps.min() else { return Ok(survey) };
        if missing == Missing::Error {
            refuse!(
                "{} {line}, column {}: the value is missing",
                survey.lines.unit(),
                quoted(&self.names[j])
            );
        }
        let (gaps, kept) = (survey.gaps(&self.names, &self.filter.needed), self.refilter()?);
        if kept.rows == 0 {
            refuse!(
                "every row lacks a value, in {gaps}; use --drop on such columns, or another rule of --missing"
            );
        }
        self.account.dropped_rows = survey.rows - kept.rows;
        self.account
            .notes
            .push(format!("dropped {} with a missing value: {gaps}", count(survey.rows - kept.rows, "row")));
        Ok(kept)
    }

    fn encode(self, encoding: Encoding, lines: Lines) -> Result<Dataset<'a>> {
        let Self { table, header, roles, filter, held, account, .. } = self;
        let mut encoder = Encoder::new(encoding.features(), &header)?;
        encoder.respond_with(roles.targets, account.labels.as_deref(), roles.weights);
        let values = account.rows * (encoder.values_per_row() + encoder.targets.len()) as u64;
        let rows = match held.filter(|_| 8 * values <= self.budget) {
            Some(blocks) => Rows::Held(encoder.encode_all(blocks)?),
            None => Rows::Streamed(Box::new(move |drain| {
                let mut sink = Sink { chunk: encoder.empty_chunk(), drain: Some(drain) };
                table.scan(&self.modes, &mut |mut block| {
                    filter.apply(&mut block);
                    encoder.encode(&block, &mut sink, &mut Tally::default())
                })?;
                sink.flush()
            })),
        };
        Ok(Dataset { account, encoding, lines, rows })
    }
}
