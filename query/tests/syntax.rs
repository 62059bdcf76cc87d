//! The parser, the printer and the splitter of scripts.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use settee_query::syntax::{Expr, Statement, parse, parse_expression, parse_name, split};
use settee_query::{Value, code};

#[track_caller]
fn printed(text: &str) -> String {
    parse_expression(text).unwrap().to_string()
}

#[track_caller]
fn refusal(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn operators_bind_as_in_couchbase() {
    for (text, tree) in [
        ("a OR b AND NOT c = 1", "(`a` or (`b` and (not (`c` = 1))))"),
        ("a AND b AND c", "(`a` and `b` and `c`)"),
        ("-a.b[0] * 2 + 1 || c", "((((-((`a`.`b`)[0])) * 2) + 1) || `c`)"),
        ("a - -2.001e340", "(`a` - -1e999)"),
        ("a NOT IN (-1)", "(not (`a` in [-1]))"),
        ("a - b - c", "((`a` - `b`) - `c`)"),
        ("a + 1 IS NOT NULL = b < c", "(((`a` + 1) is not null) = (`b` < `c`))"),
        ("a NOT BETWEEN 1 AND 2 AND b", "((not (`a` between 1 and 2)) and `b`)"),
        ("a IS UNKNOWN OR a IS NOT UNKNOWN", "((`a` is not valued) or (`a` is valued))"),
        (
            "a IN (1, b) AND c IN ('x') AND d IN (e)",
            "((`a` in [1, `b`]) and (`c` in [\"x\"]) and (`d` in `e`))",
        ),
        ("{a, b.c, default: f(x)}", "{\"a\": `a`, \"c\": (`b`.`c`), `default`: f(`x`)}"),
        ("[?, $name, ?, @other]", "[$1, $name, $2, $other]"),
        ("a.select.`B`i -- comment", "((`a`.`select`).`B`i)"),
    ] {
        assert_eq!(printed(text), tree, "{text}");
    }
}

#[test]
fn literals_keep_their_values() {
    let literal = |text| match parse_expression(text).unwrap() {
        Expr::Literal(value) => value,
        other => panic!("{other} is not a literal"),
    };
    assert!(matches!(literal("-9223372036854775808"), Value::Int(i64::MIN)));
    assert!(matches!(literal("9223372036854775807"), Value::Int(i64::MAX)));
    assert_eq!(literal("9223372036854775808"), Value::Float(9.223_372_036_854_776e18));
    assert_eq!(literal(r#"'it''s \"\u00e9\ud83d\ude00\n\\'"#), "it's \"é😀\n\\".into());
    assert_eq!(literal("{'a': [1, -2.5e1, NULL], 'b': MISSING}").to_string(), r#"{"a":[1,-25,null]}"#);
}

#[test]
fn a_keyword_is_a_name_where_it_can_be_nothing_else() {
    let Statement::Select(select) =
        parse("SELECT value, key, level user FROM bucket b JOIN c ON key = 1").unwrap()
    else {
        panic!("not a query")
    };
    let expected = "select `value`, `key`, `level` as `user` from `bucket` as `b` join `c` on ((`key` = 1))";
    assert_eq!(select.to_string(), expected);
}

#[test]
fn other_spellings_give_the_same_tree() {
    for (one, other) in [
        ("FROM b WHERE x SELECT VALUE y;", "SELECT RAW y FROM b WHERE x"),
        ("SELECT /*+ INDEX(b i j) USE_NL(c) */ 1 FROM b", "SELECT 1 FROM b USE INDEX (i USING GSI, j)"),
        (
            "SELECT --+ {\"index\": {\"alias\": \"x\", \"indexes\": \"i\"}}\n1 FROM b x",
            "SELECT 1 FROM b x USE INDEX (i)",
        ),
        ("SELECT 1 -- old line end\rFROM b OFFSET 1 LIMIT 2", "(SELECT 1 FROM b LIMIT 2 OFFSET 1)"),
        ("DROP INDEX IF EXISTS b.s.c.i", "DROP INDEX i IF EXISTS ON b.s.c USING GSI"),
        ("CREATE SEQUENCE s START WITH -1 NO CYCLE", "CREATE SEQUENCE s WITH {'start': -1, 'cycle': false}"),
        ("GRANT SELECT ON b TO ann", "GRANT query_select ON b TO USER 'ann'"),
        ("UPDATE STATISTICS FOR b(x, DISTINCT ARRAY v FOR v IN y END)", "ANALYZE KEYSPACE b INDEX ALL"),
        ("UPDATE statistics SET a = 1", "UPDATE `statistics` SET `a` = 1"),
        ("START TRAN ISOLATION LEVEL READ COMMITTED", "BEGIN WORK"),
    ] {
        assert_eq!(parse(one).unwrap(), parse(other).unwrap(), "{one}");
    }
}

#[test]
fn an_error_says_where_and_what_to_do() {
    for (text, part) in [
        ("SELCT 1", "did you mean SELECT? (line 1, column 1)"),
        ("SELECT a FORM b", "did you mean FROM?"),
        ("SELECT * FROM b WHER a = 1", "did you mean WHERE?"),
        ("SELECT 'é',\r\n  (1 + ) FROM b", "found ')' but expected an expression (line 2, column 8)"),
        ("SELECT 1 AS order", "it needs backticks: `order`"),
        ("SELECT first FROM b", "it needs backticks: `first`"),
        ("SELECT * FROM travel-sample", "`travel-sample`"),
        ("SELECT 'abc", "this ' is never closed (line 1, column 8)"),
        ("SELECT 1 /* no end", "this comment is never closed"),
        (r"SELECT 'a\d'", r"invalid escape \d"),
        ("SELECT 1 < 2 < 3", "cannot be chained"),
        ("SELECT 1; SELECT 2", "expected the end"),
        ("UPDATE b SET f(x) = 1", "only a field or an element"),
    ] {
        assert!(refusal(text).contains(part), "{text}: {}", refusal(text));
        assert_eq!(parse(text).unwrap_err().code(), code::SYNTAX);
    }
}

#[test]
fn what_needs_another_service_is_refused_by_name() {
    for (text, name) in [
        ("CREATE VECTOR INDEX i ON b(v VECTOR)", "vector"),
        ("CREATE INDEX i ON b(a, v VECTOR)", "vector"),
        ("CREATE INDEX i ON b(a) USING FTS", "Search"),
        ("CREATE FUNCTION f() LANGUAGE JAVASCRIPT AS 'f' AT 'lib'", "JavaScript"),
        ("USING AI who's there", "AI"),
    ] {
        assert!(refusal(text).contains(name), "{text}: {}", refusal(text));
        assert_eq!(parse(text).unwrap_err().code(), code::NOT_SUPPORTED);
    }
}

#[test]
fn depth_is_limited_and_width_is_not() {
    let nested =
        |open: &str, close: &str, times| format!("SELECT {}a{}", open.repeat(times), close.repeat(times));
    let forms = [
        ("[", "]"),
        ("NOT ", ""),
        ("", " + 1"),
        ("", ".b"),
        ("f(", ")"),
        ("(SELECT ", ")"),
        ("", " IS NULL"),
    ];
    for (open, close) in forms {
        let Statement::Select(select) = parse(&nested(open, close, 95)).unwrap() else {
            panic!("not a query")
        };
        assert_eq!(parse(&select.to_string()).unwrap(), Statement::Select(select));
        assert!(refusal(&nested(open, close, 201)).contains("more than 200 deep"), "{open}{close}");
    }
    assert!(refusal(&nested("(", ")", 100_000)).contains("deep"));
    assert!(refusal(&"EXPLAIN ".repeat(100_000)).contains("deep"));
    assert!(refusal(&nested("(", &format!("{})", " + 1".repeat(50)), 5)).contains("deep"));
    assert!(refusal(&format!("SELECT 1 FROM a{}", ", b".repeat(300))).contains("at most 256 joins"));
    parse(&nested("", " OR a", 5000)).unwrap();
    parse(&nested("(", " OR a)", 1000)).unwrap();
    parse(&nested("", " UNION SELECT 1", 5000)).unwrap();
}

#[test]
fn a_script_splits_at_semicolons_that_are_not_quoted() {
    let script = "-- a;\nSELECT ';' /* ; */;;\n  SELECT `;`\n, 2; SELECT 'open;";
    let pieces: Vec<_> = split(script)
        .map(|piece| (piece.text, piece.place.line, piece.place.column, piece.complete))
        .collect();
    assert_eq!(
        pieces,
        [("SELECT ';'", 2, 1, true), ("SELECT `;`\n, 2", 3, 3, true), ("SELECT 'open;", 4, 6, false)]
    );
    assert_eq!(split(" -- nothing\n;").count(), 0);
}

#[test]
fn a_query_context_needs_no_backticks() {
    for text in ["default:travel-sample.2024", "`default`:`travel-sample`.`2024`"] {
        assert_eq!(parse_name(text).unwrap().to_string(), "`default`:`travel-sample`.`2024`");
    }
    assert_eq!(parse_name("`a.b`._default").unwrap().parts, ["a.b", "_default"]);
    assert_eq!(parse_name("b-1.2024").unwrap().parts, ["b-1", "2024"]);
    assert!(parse_name("default:").unwrap().parts.is_empty());
    for wrong in ["", "a.", "a b", "a:b:c"] {
        assert!(parse_name(wrong).is_err(), "{wrong}");
    }
}

/// Each `#` stands for an expression.
const FORMS: &[&str] = &[
    "(# + #)",
    "(# - #)",
    "# * #",
    "(# ^ #)",
    "# || #",
    "(# != #)",
    "(# <= #)",
    "# AND #",
    "# OR #",
    "(NOT #)",
    "- #",
    "(EXISTS #)",
    "(# IS NOT MISSING)",
    "(# IS DISTINCT FROM #)",
    "(# NOT IN #)",
    "(# WITHIN #)",
    "((#) IN (#, #))",
    "(# LIKE # ESCAPE #)",
    "((#) BETWEEN (#) AND (#))",
    "(#).name",
    "(#).`a``b`i",
    "(#).[#]i",
    "(#)[#]",
    "(#)[# : #]",
    "(#)[:]",
    "(#)[*]",
    "(#)[].a[]",
    "[#, #]",
    "{# : #, 'k': #}",
    "CASE # WHEN # THEN # END",
    "CASE WHEN # THEN # ELSE # END",
    "ANY AND EVERY i:v IN #, w WITHIN # SATISFIES # END",
    "OBJECT # : # FOR v IN # WHEN # END",
    "FIRST # FOR v IN # END",
    "element(#)",
    "default:b.s.`f-1`(#, #)",
    "COUNT(DISTINCT #) FILTER (WHERE #)",
    "COUNT((#).*) OVER w",
    "NTH_VALUE(#, 2) FROM LAST IGNORE NULLS OVER (w PARTITION BY # ORDER BY # DESC RANGE (#) PRECEDING EXCLUDE TIES)",
    "(SELECT DISTINCT RAW # FROM (#) x LEFT JOIN b USE KEYS # ON (#) UNNEST # y LET z = # WHERE #)",
    "(SELECT *, (#).* EXCLUDE # FROM a NEST b ON KEYS # JOIN c ON KEY (#) FOR a GROUP BY # k GROUP AS g LETTING l = # HAVING #)",
    "((SELECT # LIMIT #) UNION ALL SELECT # FROM a, system:dual WINDOW w AS () ORDER BY # $way NULLS LAST OFFSET #)",
    "(WITH RECURSIVE r AS (#) CYCLE # RESTRICT OPTIONS {} (FROM r RIGHT JOIN s ON (#) SELECT 1))",
];

fn expression() -> impl Strategy<Value = String> {
    let words =
        ["a", "default", "`value`", "SELF", "?", "NULL", "MISSING", "(NEXTVAL FOR b.s.n)", "COUNT(*)"];
    let leaf = prop_oneof![
        prop::sample::select(words.to_vec()).prop_map(String::from),
        any::<i64>().prop_map(|number| number.to_string()),
        prop::num::f64::NORMAL.prop_map(|number| format!("{number:e}")),
        prop::collection::vec(any::<char>(), 0..5)
            .prop_map(|text| Value::from(String::from_iter(text)).to_string()),
    ];
    leaf.prop_recursive(3, 24, 3, |inner| {
        (prop::sample::select(FORMS), prop::collection::vec(inner, 3)).prop_map(|(form, operands)| {
            let parts = form.split('#').enumerate();
            parts
                .flat_map(|(index, part)| [if index == 0 { "" } else { &operands[index % 3] }, part])
                .collect()
        })
    })
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_printed_parses_back(text in expression()) {
        let tree = parse_expression(&text).unwrap();
        prop_assert_eq!(parse_expression(&tree.to_string()), Ok(tree));
    }

    #[test]
    fn a_text_with_a_piece_cut_out_fails_or_parses_back(text in expression(), at in any::<prop::sample::Index>(), length in 1..6_usize) {
        let mut letters: Vec<char> = text.chars().collect();
        let start = at.index(letters.len());
        letters.drain(start..letters.len().min(start + length));
        match parse_expression(&String::from_iter(letters)) {
            Ok(tree) => prop_assert_eq!(parse_expression(&tree.to_string()), Ok(tree)),
            Err(error) => prop_assert!(error.place().is_some()),
        }
    }
}
