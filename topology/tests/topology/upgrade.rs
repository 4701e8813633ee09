//! The finer points of judging an edit. `integration-tests` runs edits, and checks their state.

use rillway_engine::runtime::Program;
use rillway_plan::edit::{Comparison, Verdict, compare, compare_discarding};
use rillway_plan::{Catalog, Plan};

use crate::script::{pipeline, topology};
use crate::versions::Versions;

fn catalog(partitions: u32) -> Catalog {
    ["in", "other", "t", "u"].into_iter().map(|topic| (topic.to_owned(), partitions)).collect()
}

fn first(body: &str) -> Plan {
    topology(body).plan(&catalog(2)).unwrap()
}

/// As a submission plans it.
fn following(running: &Plan, body: &str, catalog: &Catalog, discard: &[String]) -> Plan {
    topology(body).plan_edit(running, catalog, discard).unwrap()
}

fn edit(old: &str, new: &str, keep: &[&str]) -> Comparison {
    let (running, keep) = (first(old), keep.iter().map(|name| name.to_string()).collect::<Vec<_>>());
    compare(&running, &following(&running, new, &catalog(2), &[]), &keep).unwrap()
}

#[track_caller]
fn assert_loses(comparison: &Comparison, stores: &[&str]) {
    assert_eq!(comparison.discards, stores, "{comparison:#?}");
}

fn counting(steps: &str) -> String {
    pipeline(&format!("{steps}, count: {{store: n}}"))
}

#[test]
fn a_key_is_judged_by_what_it_is_and_not_by_how_it_is_written() {
    let by_city = counting("group_by: value.city");
    for same in [
        "select_key: value.city, group_by_key",
        "map: {key: value.city, value: value.x}, group_by_key",
        "map: {key: value.city}, group_by: key",
        "map_values: {city: value.city, more: 1}, group_by: value.city",
        "select_key: value.other, group_by: value.city",
        "flat_map: {each: value.items, key: value.city}, group_by_key",
        "group_by: value.city /* the town */",
        "select_key: value.city, repartition: {name: r}, filter: value.x > 1, group_by_key",
    ] {
        assert_loses(&edit(&by_city, &counting(same), &[]), &[]);
    }
    for other in [
        "group_by: lower(value.city)",
        "group_by_key",
        "map_values: {city: value.town}, group_by: value.city",
        "map_values: {town: value.city}, group_by: value.city",
        "flat_map_values: value.stops, group_by: value.city",
        "flat_map: {each: value.stops, key: item.city}, group_by_key",
        "select_key: value.city, through: {topic: other, key_format: json}, group_by_key",
    ] {
        assert_loses(&edit(&by_city, &counting(other), &[]), &["n"]);
    }
}

#[test]
fn a_key_is_followed_through_joins_and_the_applications_own_topics() {
    let joined = |table: &str, value: &str| {
        let steps = format!("join: {{with: rows, value: {value}}}, group_by: value.region, count: {{store: n}}");
        format!(
            "sources: {{in: {{stream: in}}, t: {{table: t}}, u: {{table: u}}}}
pipelines: {{rows: {{from: {table}, steps: [filter: true]}}, p: {{from: in, steps: [{steps}], to: out}}}}"
        )
    };
    let base = joined("t", "{region: right.region}");
    assert_loses(&edit(&base, &joined("t", "{region: right.region, more: left.x}"), &[]), &[]);
    assert_loses(&edit(&base, &joined("t", "{region: right.zone}"), &[]), &["n"]);
    assert_loses(&edit(&base, &joined("u", "{region: right.region}"), &[]), &["n"]);

    let through = |key: &str| counting(&format!("select_key: {key}, through: other, group_by_key"));
    assert_loses(&edit(&through("value.a"), &through("value.b"), &[]), &["n"]);
    let looping = "sources: {in: {stream: in}}
pipelines: {p: {from: in, steps: [group_by: value.a, count: {store: n}], to: in}}";
    assert_loses(&edit(looping, looping, &[]), &[]);
}

#[test]
fn only_what_the_user_can_vouch_for_is_kept_on_request() {
    let (by_city, by_town) = (counting("group_by: value.city"), counting("group_by: value.town"));
    assert_loses(&edit(&by_city, &by_town, &["n"]), &[]);
    let windowed = pipeline("group_by: value.city, count: {store: n, window: {tumbling: 1h}}");
    assert_loses(&edit(&by_city, &windowed, &["n"]), &["n"]);
    let unknown = compare(&first(&by_city), &first(&by_town), &["m".into()]).unwrap_err();
    assert!(unknown.starts_with("no store `m` is in both versions"), "{unknown}");
}

#[test]
fn each_lost_store_must_be_named_and_no_other() {
    let two = |key: &str| pipeline(&format!("group_by: {key}, count: {{store: n}}, suppress: {{store: s, until: 1s}}"));
    let comparison = edit(&two("value.a"), &two("value.b"), &[]);
    let allows = |names: &[&str]| comparison.allows(&names.iter().map(|name| name.to_string()).collect::<Vec<_>>());
    let refusal = allows(&["n"]).unwrap_err();
    assert!(refusal.contains("`s` is incompatible") && refusal.ends_with("--discard n --discard s"), "{refusal}");
    assert_eq!(allows(&["s", "n"]), Ok(()));
    assert!(allows(&["s", "n", "x"]).unwrap_err().contains("loses no store `x`"));
    assert_eq!(comparison.switch.delete_topics, ["app.n.changelog", "app.s.changelog"]);
    assert_eq!(comparison.switch.forget_times, ["app.n.repartition"]);
}

#[test]
fn a_store_that_needs_every_row_of_a_table_has_the_table_read_again() {
    let file = |pipelines: &str| format!("sources: {{t: {{table: t}}}}\npipelines: {{{pipelines}}}");
    let changes = "changes: {from: t, steps: [to_stream, group_by_key, count: {store: changes}], to: out}";
    let totals = |filter: &str| {
        format!("totals: {{from: t, steps: [filter: {filter}, group_by: value.a, count: {{store: totals}}], to: out}}")
    };
    let added = edit(&file(changes), &file(&format!("{changes}, {}", totals("true"))), &[]);
    assert_loses(&added, &["t", "changes"]);
    assert_eq!(added.switch.restart_inputs, ["t"]);
    assert_loses(&edit(&file(&totals("value.b > 1")), &file(&totals("value.b > 2")), &[]), &["t", "totals"]);
}

#[test]
fn a_table_that_restored_from_its_topic_is_kept_and_gets_a_filled_changelog() {
    let body = "sources: {t: {table: t}}\npipelines: {p: {from: t, to: out}}";
    let mut running = first(body).layout().clone();
    (running.stores[0].changelog, running.stores[0].source_topic) = (None, Some("t".into()));
    running.topics.retain(|topic| !topic.role.is_internal());
    let running = first(body).standing_in_for(running, ["t".into()].into());
    let gaining = compare(&running, &following(&running, body, &catalog(2), &[]), &[]).unwrap();
    assert_loses(&gaining, &[]);
    assert_eq!((&gaining.switch.seed_stores, &gaining.switch.clear_stores), (&vec!["t".into()], &vec!["t".into()]));
}

#[test]
fn stores_are_kept_when_their_inputs_prove_to_be_misplaced() {
    for format in ["string", "long"] {
        for steps in [
            "group_by_key, count: {store: n, window: {tumbling: 1m}}",
            "filter: value > 0, join: {with: t}, group_by_key, aggregate: {store: r, fields: {all: list(value)}}",
            "to_table: {store: c}, join: {with: t, store: j}",
        ] {
            let body = format!(
                "sources: {{in: {{stream: in, key_format: {format}}}, t: {{table: t, key_format: {format}}}}}
pipelines: {{p: {{from: in, steps: [{steps}], to: out}}}}"
            );
            let running = first(&body);
            let misplaced = topology(&body).with_misplaced_keys(["in".into(), "t".into()]);
            let next = misplaced.plan_edit(&running, &catalog(2), &[]).unwrap();
            assert!(["in", "t"].iter().all(|topic| next.layout().stores_beside(topic).next().is_none()), "{body}");
            let comparison = compare(&running, &next, &[]).unwrap();
            assert_loses(&comparison, &[]);
            assert_eq!(following(&next, &body, &catalog(2), &[]), next, "the next version goes on alike");
        }
    }
}

#[test]
fn a_table_is_kept_when_its_pattern_matches_a_wider_topic() {
    for format in ["string", "long"] {
        let body = format!("sources: {{rows: {{table: {{pattern: 'u.*'}}, key_format: {format}}}}}");
        let (running, mut wider) = (first(&body), catalog(2));
        wider.insert("upper".into(), 5);
        assert_eq!(running.new_match(&wider).as_deref(), Some("upper"));
        let next = following(&running, &body, &wider, &[]);
        assert_loses(&compare(&running, &next, &[]).unwrap(), &[]);
        wider.insert("u.rows.changelog".into(), 1);
        assert_eq!(next.new_match(&wider), None);
    }
}

#[test]
fn stores_stay_where_they_are_when_their_input_grows() {
    let join = "sources: {in: {stream: in}, t: {table: t}, u: {table: u}}
pipelines: {p: {from: in, steps: [join: {with: t}], to: out}, q: {from: t, steps: [join: {with: u, store: j}], to: out}}";
    for body in [counting("group_by_key"), counting("group_by: value.a"), join.into()] {
        let running = first(&body);
        let grown = following(&running, &body, &catalog(5), &[]);
        let comparison = compare(&running, &grown, &[]).unwrap();
        assert!(comparison.stores.iter().all(|store| store.verdict == Verdict::Kept), "{comparison:#?}");
        assert_eq!(following(&grown, &body, &catalog(5), &[]), grown);
    }
    let (body, n) = (counting("group_by_key"), ["n".to_owned()]);
    let rescaled = following(&first(&body), &body, &catalog(5), &n);
    assert_eq!(rescaled.layout().stores[0].partitions, 5);
    let comparison = compare_discarding(&first(&body), &rescaled, &[], &n).unwrap();
    assert_eq!((comparison.allows(&n), comparison.moves), (Ok(()), vec![]));
}

#[test]
fn a_tangle_of_paths_is_judged_in_bounded_time_and_errs_towards_refusal() {
    let tangle = |last: &str| {
        let mut file = "sources: {p0: {stream: in}}\npipelines:\n".to_owned();
        for level in 0..40 {
            for arm in ["a", "b"] {
                file +=
                    &format!("  {arm}{level}: {{from: p{level}, steps: [map_values: {{x: value.x || '{arm}'}}]}}\n");
            }
            file += &format!("  p{}: {{from: [a{level}, b{level}]}}\n", level + 1);
        }
        file + &format!("  end: {{from: p40, steps: [group_by: {last}, count: {{store: n}}], to: out}}")
    };
    assert_loses(&edit(&tangle("value.x"), &tangle("value.x"), &[]), &[]);
    assert_loses(&edit(&tangle("value.x"), &tangle("lower(value.x)"), &[]), &["n"]);
}

#[test]
fn a_longer_grace_keeps_a_store_that_remembers_how_far_it_has_closed() {
    let with = |grace: &str| pipeline(&format!("group_by_key, count: {{store: n, window: {{tumbling: 1h, {grace}}}}}"));
    for (old, new) in [("grace: 1s", "grace: 1m"), ("grace: 1s", ""), ("", "grace: 7d")] {
        let comparison = edit(&with(old), &with(new), &[]);
        assert_loses(&comparison, &[]);
        assert!(matches!(&comparison.cautions[..], [only] if only.contains("stay closed")), "{comparison:#?}");
    }
    // A store of 0.1.0 does not.
    let released = first(&with("grace: 0s"));
    let released = released.standing_in_for(released.layout().clone(), ["n".into()].into());
    assert_loses(&compare(&released, &first(&with("")), &[]).unwrap(), &[]);
    assert_loses(&compare(&released, &first(&with("grace: 1m")), &[]).unwrap(), &["n"]);
}

#[test]
fn a_store_of_which_nothing_tells_is_kept_only_on_request() {
    let next = first(&counting("group_by_key"));
    let unknown = next.standing_in_for(next.layout().clone(), [].into());
    assert_loses(&compare(&unknown, &next, &[]).unwrap(), &["n"]);
    assert_loses(&compare(&unknown, &next, &["n".into()]).unwrap(), &[]);
}

#[test]
fn a_stream_into_a_tables_topic_is_pointed_out() {
    let (table, stream) = (counting("group_by_key"), pipeline("group_by_key, count: {store: n}, to_stream"));
    assert!(edit(&table, &stream, &[]).cautions.iter().any(|caution| caution.contains("`cleanup.policy`")));
    assert_eq!(edit(&stream, &table, &[]).cautions, [""; 0]);
}

#[test]
fn a_version_that_nobody_asked_for_may_lose_only_what_no_task_outlasts() {
    for (options, is_allowed) in [("in_memory: true, changelog: false", true), ("in_memory: true", false)] {
        let old = pipeline(&format!("group_by_key, count: {{store: n, {options}}}"));
        let comparison = edit(&old, &old.replace("group_by_key", "group_by: value"), &[]);
        assert_eq!(comparison.allows_unasked(first(&old).layout()).is_ok(), is_allowed, "{options}");
    }
}

#[test]
fn a_header_that_a_map_sets_counts_for_the_stores_that_read_headers() {
    let edited = |steps: &str| {
        let setting = |field: &str| pipeline(&format!("map: {{headers: {{h: value.{field}}}}}, {steps}"));
        edit(&setting("a"), &setting("b"), &[])
    };
    assert_loses(&edited("group_by: headers.h, count: {store: n}"), &["n"]);
    let of_values = edited("group_by_key, aggregate: {store: n, fields: {h: last(headers.h)}}");
    assert!(of_values.cautions[0].contains("from now on gets `headers = {h: value.b}`"), "{of_values:#?}");
    let unread = edited("group_by: value.city, reduce: {store: n, add: value}");
    assert!(unread.discards.is_empty() && unread.cautions.is_empty(), "{unread:#?}");
}

#[test]
fn a_store_follows_the_count_that_is_stated_for_the_repartition_before_it() {
    let with = |count: u32| {
        counting(&format!("select_key: value.city, repartition: {{name: r, partitions: {count}}}, group_by_key"))
    };
    let comparison = edit(&with(2), &with(5), &[]);
    assert_loses(&comparison, &[]);
    assert_eq!(comparison.moves.len(), 1, "{comparison:#?}");
    let next = following(&first(&with(2)), &with(5), &catalog(2), &[]);
    assert_eq!((next.layout().sub_topologies.len(), next.layout().stores[0].partitions), (2, 5));
}

#[test]
fn a_key_from_a_joined_row_depends_on_the_key_that_found_the_row() {
    let joined = |by: &str, group: &str| {
        let join = "join: {with: t, store: j, value: {region: right.region, x: left.x}}";
        let body = counting(&format!("select_key: value.{by}, {join}, group_by: value.{group}"));
        body.replace("{stream: in}", "{stream: in}, t: {table: t}")
    };
    assert_loses(&edit(&joined("origin", "region"), &joined("dest", "region"), &[]), &["n"]);
    assert_loses(&edit(&joined("origin", "x"), &joined("dest", "x"), &[]), &[]);
}

#[test]
fn a_total_is_not_kept_when_a_step_moves_across_the_changes_that_wait() {
    let total = |steps: String| {
        pipeline(&format!("to_table: {{store: rows}}, {steps}, group_by: value.a, count: {{store: n}}"))
    };
    let held = "suppress: {store: held, until: 1s}";
    for step in ["map_values: {a: value.a + 1}", "filter: value.b > 1"] {
        let (before, behind) = (total(format!("{step}, {held}")), total(format!("{held}, {step}")));
        assert_loses(&edit(&before, &before, &[]), &[]);
        assert_loses(&edit(&behind, &before, &[]), &["rows", "held", "n"]);
    }
}

#[test]
fn keys_that_are_made_from_timestamps_are_not_kept_when_those_change() {
    let retimed = |steps: &str| {
        let timed =
            |field: &str| counting(steps).replace("stream: in", &format!("stream: in, timestamp: value.{field}"));
        edit(&timed("ordered"), &timed("shipped"), &[])
    };
    assert_loses(&retimed("group_by: timestamp"), &["n"]);
    assert_loses(&retimed("group_by: value.city"), &[]);
}

#[test]
fn frames_are_in_doubt_when_a_ttl_that_was_shorter_than_the_grace_goes() {
    let with = |ttl: &str| {
        pipeline(&format!("group_by_key, over: {{store: s, range: 1m, grace: 1h, value: sum(value){ttl}}}"))
    };
    assert_loses(&edit(&with(", ttl: 1m"), &with(""), &[]), &["s"]);
    for (old, new) in [(", ttl: 1m", ", ttl: 2m"), (", ttl: 1h", ""), ("", ", ttl: 1m")] {
        assert_loses(&edit(&with(old), &with(new), &[]), &[]);
    }
}

#[test]
fn a_new_filter_on_a_table_says_that_it_judges_only_rows_that_change() {
    let [all, some] =
        ["", ", filter: value > 5"].map(|step| pipeline(&format!("group_by_key, count: {{store: n}}{step}")));
    assert!(matches!(&edit(&all, &some, &[]).cautions[..], [only] if only.contains("next changes")));
    assert_eq!([edit(&some, &all, &[]).cautions, edit(&some, &some, &[]).cautions], [[""; 0]; 2]);
}

#[test]
fn a_first_limit_on_rows_is_refused_as_it_would_miss_the_stored_ones() {
    let with = |option: &str| pipeline(&format!("group_by_key, count: {{store: n{option}}}"));
    assert_loses(&edit(&with(""), &with(", max_entries: 5"), &[]), &["n"]);
    for (old, new) in [(", max_entries: 9", ", max_entries: 5"), (", max_entries: 5", ""), ("", ", ttl: 1h")] {
        assert_loses(&edit(&with(old), &with(new), &[]), &[]);
    }
}

#[test]
fn a_key_from_the_result_of_over_depends_on_its_shape() {
    let [first, swapped] = [("a", "b"), ("b", "a")].map(|(least, most)| {
        let value = format!("{{{least}: [min(value)], {most}: [max(value)]}}");
        counting(&format!("group_by_key, over: {{store: s, rows: 3, value: {value}}}, group_by: value.a"))
    });
    assert_loses(&edit(&first, &first, &[]), &[]);
    assert_loses(&edit(&first, &swapped, &[]), &["n"]);
}

#[test]
fn a_total_is_not_kept_when_a_suppress_would_lose_changes_on_their_way_to_it() {
    let total = |held: &str| {
        counting(&format!(
            "group_by_key, count: {{store: s, window: {{session: 1m, grace: 0s}}}}, {held} group_by: key"
        ))
    };
    let [none, timed, closing] =
        ["", "suppress: {store: held, until: 1s},", "suppress: {store: held, until: window_closes},"].map(total);
    assert_loses(&edit(&none, &timed, &[]), &[]);
    assert_loses(&edit(&closing, &closing, &[]), &[]);
    assert_loses(&edit(&none, &closing, &[]), &["s", "n"]);
    for old in [timed, closing] {
        assert_loses(&edit(&old, &none, &[]), &["s", "n", "held"]);
    }
}

#[test]
fn a_store_is_not_kept_when_its_values_would_be_of_another_type() {
    for store in ["group_by_key, aggregate: {store: s, fields: {most: max(value.n)}}", "to_table: {store: s}"] {
        let with = |n: &str| pipeline(&format!("map_values: {{n: '{n}'}}, {store}"));
        let (plain, number, text) = ("value.n", "CAST(value.n AS INT)", "CAST(value.n AS VARCHAR)");
        for (old, new) in [(number, text), (number, "value.n > 1")] {
            assert_loses(&edit(&with(old), &with(new), &[]), &["s"]);
            assert_loses(&edit(&with(old), &with(new), &["s"]), &[]);
        }
        for (old, new) in
            [(plain, "value.n * 2"), (plain, number), (number, "coalesce(TRY_CAST(value.n AS BIGINT), 0) + 1")]
        {
            assert_loses(&edit(&with(old), &with(new), &[]), &[]);
        }
    }
}

#[test]
fn a_changed_filter_deletes_the_rows_that_the_earlier_one_has_sent() {
    let file = |least: u32, then: &str| {
        counting("group_by_key").replace("], to", &format!(", filter: value > {least}{then}], to"))
    };
    let run = |versions: &Versions, plan: &Plan| versions.run_program(Program::link(plan).unwrap(), &[1]).unwrap().0;
    let edited = |running: &Plan, file: &str, discard: &[String]| following(running, file, &catalog(1), discard);
    for then in ["", ", filter: value > 0", ", to_stream"] {
        let (versions, loose) = (Versions::new(), topology(&file(0, then)).plan(&catalog(1)).unwrap());
        assert_eq!(run(&versions, &loose), ["a=1"]);
        // The row changes only under the version after that.
        let tight = edited(&edited(&loose, &file(5, then), &[]), &(file(5, then) + "standbys: 1"), &[]);
        assert_eq!(run(&versions, &tight), ["a=null"], "{then}");
        // A discarded store leaves its rows in the topic.
        assert_eq!(run(&Versions::new(), &edited(&tight, &file(5, then), &["n".into()])), ["a=null"], "{then}");
        let rebuilt = topology(&file(5, then)).plan_rebuild(tight.layout(), &catalog(1)).unwrap();
        assert_eq!(run(&Versions::new(), &rebuilt), [""; 0], "{then}");
    }
    let tight = topology(&file(5, "")).plan(&catalog(1)).unwrap();
    assert_eq!(run(&Versions::new(), &edited(&tight, &file(5, ", map_values: value * 2"), &[])), [""; 0]);
    let recompiled = topology(&file(5, "")).with_new_closures(&tight).plan_edit(&tight, &catalog(1), &[]).unwrap();
    assert_eq!(run(&Versions::new(), &recompiled), ["a=null"]);
}
