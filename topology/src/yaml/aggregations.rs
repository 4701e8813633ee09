//! `count`, `reduce`, `aggregate` and `cogroup`.

use rillway_expr::Variable;
use rillway_plan::{Fold, Formula, Mistake};

use super::call::Call;
use super::fields::Fields;
use super::keys::{Key, Kind, Kind::*, key, names, required};
use super::lowering::Flow;
use super::stores::{self, NAMED, OPTIONS};
use super::tree::Yaml;
use super::windows;
use crate::builder::Grouped;

pub(super) const COUNT: Kind = Section(&[NAMED, WINDOWED, OPTIONS]);
pub(super) const REDUCE: Kind = Section(&[NAMED, &[required("add", Value, ADDS), SUBTRACT], WINDOWED, OPTIONS]);
pub(super) const AGGREGATE: Kind = Section(&[NAMED, FOLD, WINDOWED, OPTIONS]);
pub(super) const COGROUP: Kind = Section(&[NAMED, FOLD_OF_SEVERAL, WINDOWED, OPTIONS]);

const FOLD: &[Key] = &[
    key("fields", Named(&Expression), "The result's fields, each an aggregate function such as `sum(value.n)`."),
    key("init", Value, "What `acc` starts as, for `add`."),
    key("add", Value, ADDS),
    SUBTRACT,
    MERGE,
];
const FOLD_OF_SEVERAL: &[Key] = &[
    required("init", Value, "What `acc` starts as."),
    required("add", Named(&Value), "For each pipeline in `from`, combines `acc` with `value`."),
    MERGE,
];
const ADDS: &str = "Combines `acc` with `value`.";
const SUBTRACT: Key = key("subtract", Value, "For a grouped table, takes `value` out of `acc`.");
const MERGE: Key = key("merge", Value, "For sessions, combines `left` and `right`.");
const WINDOWED: &[Key] = &[
    key("window", windows::WINDOWS, "Gives a result for each key and window."),
    key("emit", Choice(|| names(EMITS)), "`final` sends each window once, when it closes."),
];
const EMITS: &[(&str, bool)] = &[("updates", false), ("final", true)];

/// An aggregating step, with its inputs and fields read.
struct Aggregating<'a, 'b> {
    call: Call<'a, 'b>,
    inputs: Vec<(String, Grouped)>,
    fields: Fields<'a>,
}

impl<'a, 'b> Aggregating<'a, 'b> {
    fn read(call: Call<'a, 'b>, cogroups: bool) -> Result<Self, Mistake> {
        let Flow::Grouped(inputs) = call.input.clone() else { return Err(call.needs("grouped records")) };
        if inputs.len() > 1 && !cogroups {
            return Err(Mistake::new(
                "several grouped inputs need `cogroup`; or merge the streams first, and then group",
            ));
        }
        let fields = call.fields()?;
        if !inputs[0].1.from_table {
            fields.refuse(&["subtract"], "is for grouped tables; nothing is ever taken out of a stream")?;
        }
        Ok(Self { call, inputs, fields })
    }

    fn variables(&self, extra: &[Variable]) -> Vec<Variable> {
        let first = &self.inputs[0].1;
        Variable::in_step(first.from_table, first.records.window.is_some(), extra)
    }

    fn func(&mut self, key: &str, allowed: &[Variable]) -> Result<Option<Formula>, Mistake> {
        self.fields.optional(key, |yaml| self.call.lowering.value(yaml, allowed))
    }

    fn accumulator(&mut self, yaml: &Yaml) -> Result<Formula, Mistake> {
        let allowed = self.variables(&[Variable::Acc]);
        self.call.lowering.value(yaml, &allowed)
    }

    /// A fold from `init`, `subtract` and `merge`.
    fn custom(&mut self, add: Vec<Formula>) -> Result<Fold, Mistake> {
        let init = self.call.lowering.value(self.fields.need("init")?, &[Variable::Key])?;
        let subtract = self.func("subtract", &self.variables(&[Variable::Acc]))?;
        let merge = self.func("merge", &[Variable::Key, Variable::Left, Variable::Right])?;
        Ok(Fold::Custom { init, add, subtract, merge, is_order_free: false })
    }

    fn finish(self, fold: Fold) -> Result<Flow, Mistake> {
        let finals_only = self.fields.choice("emit", "way to emit", EMITS)?.unwrap_or(false);
        let windows = self.fields.optional("window", |yaml| windows::read(yaml, finals_only))?;
        if windows.is_none() && finals_only {
            self.fields.refuse(&["emit"], "can be `final` only with a `window`")?;
        }
        let (names, inputs): (Vec<&str>, Vec<Grouped>) =
            self.inputs.iter().map(|(name, grouped)| (name.as_str(), grouped.clone())).unzip();
        let store = stores::named(&self.fields)?;
        self.call.lowering.builder.aggregate(&inputs, &names, fold, windows, store).map(Flow::Table)
    }
}

pub(super) fn count(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    Aggregating::read(call, false)?.finish(Fold::Count)
}

pub(super) fn reduce(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let mut step = Aggregating::read(call, false)?;
    let add = step.accumulator(step.fields.need("add")?)?;
    let subtract = step.func("subtract", &step.variables(&[Variable::Acc]))?;
    step.finish(Fold::Reduce { add, subtract })
}

pub(super) fn aggregate(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let mut step = Aggregating::read(call, false)?;
    let ("add", add) = step.fields.exactly_one(&["fields", "add"])? else { return aggregate_fields(step) };
    let add = step.accumulator(add)?;
    let fold = step.custom(vec![add])?;
    step.finish(fold)
}

fn aggregate_fields(step: Aggregating<'_, '_>) -> Result<Flow, Mistake> {
    step.fields.refuse(&["init", "subtract", "merge"], "does not go with `fields`")?;
    let entries = step.fields.need("fields")?.entries()?;
    let named = entries.into_iter().map(|(name, expr)| Ok((name.text_of("a field's name")?.to_owned(), expr)));
    let (allowed, input) = (step.variables(&[]), step.call.lowering.builder.input_of(&step.inputs[0].1));
    let aggregation = step.call.lowering.aggregation(&named.collect::<Result<Vec<_>, Mistake>>()?, &allowed, input)?;
    step.finish(Fold::Fields(aggregation))
}

pub(super) fn cogroup(call: Call<'_, '_>) -> Result<Flow, Mistake> {
    let mut step = Aggregating::read(call, true)?;
    let names: Vec<String> = step.inputs.iter().map(|(name, _)| name.clone()).collect();
    let adders = step.fields.need("add")?.fields_among(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
    let add = names.iter().map(|name| step.accumulator(adders.need(name)?)).collect::<Result<_, _>>()?;
    let fold = step.custom(add)?;
    step.finish(fold)
}
