//! `why` for people: each output row, the steps on the way, and the first rows of each input.

use tributary_lineage::printable_line;
use tributary_plan::{Comparison, HashMap, HashSet, Named, Plan, Result, Settings, SortKey};

use super::annotate::{Annotator, Link, Target, source_of};
use super::backward::Wanted;
use super::{InputRow, aggregate, describe_values, int, number, shared};
use crate::run::Computation;
use crate::session::Session;

const OUTPUT_ROWS_SHOWN: usize = 10;
const INPUT_ROWS_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Input(usize),
    Step(usize),
}

/// What was found for each output row, by its tag.
struct Findings<'a> {
    annotator: &'a Annotator,
    settings: &'a Settings,
    counts: HashMap<(usize, Place), usize>,
    first_rows: HashMap<(usize, Place), Vec<InputRow>>,
}

pub(super) fn describe(session: &Session, plan: &Plan) -> Result<String> {
    let mut annotator = Annotator::default();
    let traced = annotator.trace(plan)?;
    let all = shared(&traced.plan);
    let asked = shared(
        &all.limit(0, Some(OUTPUT_ROWS_SHOWN))
            .numbered(Vec::new(), Vec::new()),
    );
    let wanted = Wanted::by(
        &asked,
        &asked.columns()[all.columns().len()],
        &traced.links,
        &annotator,
    );

    let inputs = wanted.inputs.iter().zip((0..).map(Place::Input));
    let steps = wanted.steps.iter().zip((0..).map(Place::Step));
    let is_shown =
        |(_, place): &(_, Place)| !matches!(place, Place::Step(step) if annotator.is_input(*step));
    let places: Vec<_> = inputs
        .chain(steps)
        .filter_map(|(rows, place)| Some((rows.as_ref()?, place)))
        .filter(is_shown)
        .collect();
    let count = || aggregate("count", Vec::new()).map(|count| vec![count]);
    let mut roots = vec![
        asked.keep(plan.columns()),
        all.aggregate(Vec::new(), count()?),
    ];
    for (rows, place) in &places {
        roots.push(rows.aggregate(vec![Named::kept(&rows.columns()[0])], count()?));
        if let Place::Input(input) = place {
            roots.push(annotator.inputs[*input].fetch(&first_of_each_tag(rows)));
        }
    }

    let (run, settings) = (Computation::new(session, &roots)?, session.settings());
    let mut results = (0..roots.len()).map(|root| run.rows(root));
    let mut next = || results.next().unwrap_or(Ok(Vec::new()));
    let (output_rows, total) = (next()?, number(&next()?[0][0]));
    let mut findings = Findings {
        annotator: &annotator,
        settings: &settings,
        counts: HashMap::default(),
        first_rows: HashMap::default(),
    };
    for (_, place) in places {
        findings.counts.extend(
            next()?
                .iter()
                .map(|row| ((number(&row[0]), place), number(&row[1]))),
        );
        if let Place::Input(input) = place {
            for row in next()? {
                let rows = findings
                    .first_rows
                    .entry((number(&row[0]), place))
                    .or_default();
                rows.push(annotator.inputs[input].row(row));
            }
        }
    }

    let mut text = String::new();
    for (values, tag) in output_rows.iter().zip(1..) {
        text += &describe_values(&plan.schema(), values, &settings);
        text.push('\n');
        findings.write_sources(&traced.links, tag, "", &mut HashSet::default(), &mut text);
        text.push('\n');
    }
    Ok(match total {
        0 => "no row matches\n".to_owned(),
        1..=OUTPUT_ROWS_SHOWN => text.trim_end().to_owned() + "\n",
        _ => format!(
            "{text}… and {} more matching rows\n",
            total - OUTPUT_ROWS_SHOWN
        ),
    })
}

fn first_of_each_tag(wanted: &Plan) -> Plan {
    let [tag, row, file] = [0, 1, 2].map(|at| wanted.columns()[at].expr());
    let numbered = wanted.numbered(vec![tag], [file, row].map(SortKey::ascending).to_vec());
    let is_first = numbered.columns()[3]
        .expr()
        .compare(Comparison::LessOrEqual, &int(INPUT_ROWS_SHOWN));
    numbered.filter(is_first).keep(wanted.columns())
}

impl Annotator {
    fn is_input(&self, step: usize) -> bool {
        source_of(&self.steps[step].original.plan).is_some()
    }

    /// The inputs and steps that the links lead to first.
    fn places(&self, links: &[Link], places: &mut Vec<Place>) {
        for link in links {
            let place = match &link.target {
                Target::Step(step) if self.is_input(*step) => {
                    self.places(&self.steps[*step].links, places);
                    None
                }
                Target::Rows(lookup) => {
                    self.places(&lookup.traced.links, places);
                    None
                }
                Target::Step(step) => Some(Place::Step(*step)),
                Target::Input(input) => Some(Place::Input(*input)),
                Target::Nothing => None,
            };
            places.extend(place.filter(|place| !places.contains(place)));
        }
    }
}

impl Findings<'_> {
    fn write_sources(
        &self,
        links: &[Link],
        tag: usize,
        indent: &str,
        seen: &mut HashSet<Place>,
        text: &mut String,
    ) {
        let mut places = Vec::new();
        self.annotator.places(links, &mut places);
        places.retain(|place| self.counts.contains_key(&(tag, *place)));
        for (at, &place) in places.iter().enumerate() {
            let (branch, below) = if at + 1 == places.len() {
                ("└─", "  ")
            } else {
                ("├─", "│ ")
            };
            let (count, below) = (self.counts[&(tag, place)], format!("{indent}{below} "));
            let name = match place {
                Place::Input(input) => &self.annotator.inputs[input].name,
                Place::Step(step) => &self.annotator.steps[step].original.name,
            };
            *text += &format!("{indent}{branch} {}: ", printable_line(name));
            if !seen.insert(place) {
                *text += "as above\n";
                continue;
            }
            *text += &format!("{count} row{}\n", if count == 1 { "" } else { "s" });
            if let Place::Step(step) = place {
                self.write_sources(&self.annotator.steps[step].links, tag, &below, seen, text);
                continue;
            }
            for row in self.first_rows.get(&(tag, place)).into_iter().flatten() {
                *text += &format!("{below}{}\n", row.describe(self.settings));
            }
            if count > INPUT_ROWS_SHOWN {
                *text += &format!("{below}… and {} more\n", count - INPUT_ROWS_SHOWN);
            }
        }
    }
}
