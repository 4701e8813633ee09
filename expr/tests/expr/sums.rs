//! Sums are exact, whatever the order in which values come and go.

use fastrand::Rng;
use rillway_expr::{Aggregation, Scope};
use rillway_record::{Record, Value};

use crate::aggregation::{compile, results, state_of};
use crate::fixture::record;

fn sum_of(values: &[&str]) -> String {
    let sum = compile(&["sum(value)"]);
    results(&sum, &state_of(&sum, values).unwrap())
}

fn number(random: &mut Rng, with_floats: bool) -> String {
    match random.u8(..if with_floats { 7 } else { 4 }) {
        0 => random.i32(..).to_string(),
        1 => format!("{}.{:02}", random.i16(..), random.u8(..100)),
        2 => format!("0.{}{}", "0".repeat(random.usize(..30)), random.u64(..)),
        3 => format!("{}.5", random.i128(..) / 10_000),
        _ => format!("{:e}", (random.f64() - 0.5) * 10f64.powi(random.i32(-20..40))),
    }
}

#[test]
fn decimals_add_up_to_the_cent() {
    assert_eq!(sum_of(&["0.1", "0.2"]), "0.3");
    assert_eq!(sum_of(&["19.99", "1", "0.010"]), "21.000");
    assert_eq!(sum_of(&["18446744073709551616", "1"]), "18446744073709551617");
    let both = compile(&["sum(CAST(value AS DECIMAL(12, 2)))", "avg(value)"]);
    assert_eq!(results(&both, &state_of(&both, &["0.1", "0.2", "0.3"]).unwrap()), "0.60 0.2");
}

#[test]
fn only_the_result_is_rounded() {
    let large = format!("1{}.0", "0".repeat(36));
    assert_eq!(sum_of(&[&large, "0.04", "0.04"]), format!("1{}.1", "0".repeat(36)));
    assert_eq!(sum_of(&[&large, "0.004", &format!("-{large}")]), "0.004");
    // As Python's `math.fsum` gives them.
    assert_eq!(sum_of(&["1e100", "1e0", "-1e100", "1e-100", "1e50", "-1e0", "-1e50"]), "1e-100");
    assert_eq!(sum_of(&["9007199254740992e0", "1e0", "1e-30"]), "9007199254740994.0");
    assert_eq!(sum_of(&["1e-1"; 10]), "1.0");
}

#[test]
fn no_order_of_adding_merging_and_subtracting_changes_a_digit() {
    let (totals, mut random) = (compile(&["sum(value)", "avg(value)"]), Rng::with_seed(1));
    for round in 0..300 {
        let mut numbers = |count| (0..count).map(|_| number(&mut random, round % 2 == 0)).collect::<Vec<_>>();
        let (kept, passing) = (numbers(1 + round % 7), numbers(3));
        let mut all = [&kept[..], &passing[..]].concat();
        random.shuffle(&mut all);
        let (earlier, later) = all.split_at(random.usize(..=all.len()));
        let merged = totals.merge(&state_of(&totals, earlier).unwrap(), &state_of(&totals, later).unwrap()).unwrap();
        let left = passing.iter().fold(merged, |state, gone| without(&totals, &state, &record(gone)));
        assert_eq!(results(&totals, &left), results(&totals, &state_of(&totals, &kept).unwrap()), "{all:?}");
    }
}

fn with(sum: &Aggregation, state: &Value, row: &Record) -> Value {
    sum.add(state, &Scope::new(row)).unwrap()
}

fn without(sum: &Aggregation, state: &Value, row: &Record) -> Value {
    sum.subtract(state, &Scope::new(row)).unwrap()
}

#[test]
fn a_sum_that_the_first_release_kept_in_floats_goes_on_exactly() {
    let sum = compile(&["sum(value)"]);
    // Of 0.1, 0.2 and 5.
    let slots =
        [1.into(), 3.into(), 5.into(), 0.into(), 2.into(), (0.1 + 0.2).into(), (-2.7755575615628914e-17).into()];
    let state = Value::from(slots.to_vec());
    assert_eq!(results(&sum, &state), "5.3");
    assert_eq!(results(&sum, &with(&sum, &state, &record("0.05"))), "5.35");
    assert_eq!(results(&sum, &with(&sum, &state, &record("1e0"))), "6.3");
    // A table's old row comes back as JSON text, or as the float that was stored.
    let stored_as_float = Record { value: 0.1.into(), ..Record::default() };
    let less = without(&sum, &state, &stored_as_float);
    assert_eq!(results(&sum, &less), "5.2");
    assert_eq!(results(&sum, &without(&sum, &less, &record("0.2"))), "5");
}
