import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import refactor_kg as rk
from refactor_kg.errors import InputError
from refactor_kg.facts.names import clean
from refactor_kg.logic import And, Atom, Equals, Exists, Formula, Iff, Implies, Not, Or, Variable
from refactor_kg.logic.syntax.db_text import parse_evidence
from refactor_kg.logic.syntax.program import Predicate, Program, WeightedFormula

MLN = rk.MarkovLogicNetwork
HEAD = "P(t)\nR(t, t)\nS(u)\n"
awkward = [
    "/film/film/genre",
    "concept:city:x",
    "New York",
    "北京",
    "v",
    "EXIST",
    "exist x",
    "a//b",
]
names = st.sampled_from([*awkward, "007", "x", "A", "=>", "1e3"]) | st.text().filter(str.strip)
variables = st.sampled_from(["x", "v", "Y", "exist", "_1", "x'", "名"]).map(Variable)
terms = names | variables
formulas = st.recursive(
    st.builds(Atom, names, terms, terms) | st.builds(Equals, terms, terms),
    lambda inner: st.one_of(
        st.builds(Not, inner),
        st.builds(Exists, st.tuples(variables), inner),
        *(st.builds(kind, inner, inner) for kind in (And, Or, Implies, Iff)),
    ),
    max_leaves=6,
)


@given(formulas)
def test_both_spellings_read_back(formula):
    assert {Formula.parse(str(formula)), Formula.parse_mln(formula.to_mln())} == {formula}


@given(names, names)
def test_any_name_survives_a_file(tmp_path, relation, constant):
    atom = Atom(relation, Variable("x"), constant)
    mln = MLN.parse(f"{Atom(relation, 'T', 'T').to_mln()}\n-0.1 {atom.to_mln()}")
    mln.write(tmp_path / "a.mln")
    assert MLN.read(tmp_path / "a.mln").formulas == [atom]


def test_precedence_and_variables():
    found = Formula.parse_mln("!a(x) ^ b(X) v c(v) => EXIST y d(y) <=> e(z)")
    assert found == Formula.parse("(((!a(?x)) & b(X)) | c(?v)) => (EXIST ?y (d(?y) <=> e(?z)))")
    assert found.variables == tuple(map(Variable, "xvz"))


@pytest.mark.parametrize("domain", ["hue = {red, yellow}", ""])
def test_bare_names_are_constants_beside_marked_variables(domain):
    rule = "color(?c, yellow) => banana(?c)"
    mln = MLN.parse(f"{domain}\ncolor(thing, hue)\nbanana(thing)\n3 {rule}")
    assert mln.formulas == [Formula.parse(rule)] == [Formula.parse_mln(rule)]
    found = mln.infer(["color(A, red)", "color(B, yellow)"], "banana")
    assert dict(zip(map(str, found.fact), found.probability, strict=True)) == pytest.approx(
        {"banana(A)": 0.5, "banana(B)": 1 / (1 + math.exp(-3))}
    )


def test_a_mined_rule_s_unused_argument_leaves_bare_variables_alone():
    mln = MLN.parse(HEAD + "1 R(x, ?_1) => P(x)")
    assert mln.formulas == [Formula.parse("R(?x, ?_1) => P(?x)")]


def test_a_constant_of_another_type_leaves_a_variable_alone():
    assert MLN.parse(f"u = {{x}}\n{HEAD}1 P(x)").formulas == [Formula.parse("P(?x)")]


@given(st.lists(st.tuples(variables, terms), min_size=1, max_size=3), st.lists(names, unique=True))
def test_a_written_network_reads_back(arguments, constants):
    weighted = tuple(WeightedFormula(Atom("R", *pair), 1.0) for pair in arguments)
    program = Program({"R": Predicate(("t", "t"))}, weighted)
    program = program.with_constants({"t": list(map(clean, constants))})
    assert MLN.parse(str(MLN(program))).program == program


def test_a_star_declares_a_closed_world():
    mln = MLN.parse("*R(t, t)\nP(t)\n2 R(x, y) => P(y)")
    assert str(mln).startswith("*R(t, t)\nP(t)\n")
    found = mln.infer(["R(A, B)"], "P")
    assert sorted(found.probability) == pytest.approx([0.5, 1 / (1 + math.exp(-2))])
    with pytest.raises(InputError, match=r"'R' is declared with \*"):
        mln.infer(["R(A, B)"], "P,R")
    with pytest.raises(InputError, match=r"'R' is declared with \*"):
        mln.explain("R(B, A)", ["R(A, B)"])


def test_a_file_as_people_write_it():
    mln = MLN.parse(
        "\ufeff/* two\r\nlines */ day = {1, ..., 3,\r\n  9}\r\nOn(day, mood!) // note\r\n"
        "-1.5e0 On(d, +m) =>\r\n\r\n  On(9, m)\r\n!On(1, Sad).\r\nOn(d, Glad)"
    )
    assert mln.program.domains == {"day": ("1", "2", "3", "9")}
    assert mln.weights == pytest.approx([-1.5, math.inf, math.nan], nan_ok=True)
    assert MLN.parse(str(mln)).program == mln.program


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 P(x) => R(x y)", r"line 4, column 15: expected .*','"),
        ("1 P(x", r"column 6: expected .*'\)' but found the end"),
        ("1 p(x)", "nearest name is 'P'"),
        ("1 R(x)", "2 argument"),
        ("1 P(x) ^ S(x)", "both as a 't' and as a 'u'"),
        ("1 P(x) v y = z", "no type"),
        ("1 P(x).", "not both"),
        ("1 FORALL x P(x)", "FORALL"),
        ("1 P(f(x))", "functions"),
        ("t motherOf(t)", "functions"),
        ("1 P(x) -> P(y)", "the operators are"),
        ("1 P(x) V P(y)", "the operators are"),
        ("NOT P(x)", "the operators are"),
        ("inf P(x)", "ends with a period"),
        ("EXIST R(x, y)", "variables first"),
        ("Rain", "without arguments"),
        ("1 Rain() => P(x)", "without arguments"),
        ("1 P(x), P(y)", "need an operator"),
        ("1 *P(x)", r"\* prefix"),
        ("*P(x)", r"\* prefix"),
        ("*P(t)", "declared twice"),
        ("1 R(?x, y)", "'y' is ambiguous"),
        ("1 R(?who, ?other) => P(who)", "'who' is ambiguous"),
        ("1 R(?X, other)", "'other' is ambiguous"),
        ("1 P(who)\n1 P(?x)", "line 4, column 5: 'who' is ambiguous"),
        ("1 EXIST other R(?x, other)", "expected a variable"),
        ("t = {ann, bob}\n1 R(x, bob)", "'bob' is ambiguous"),
        ("1,5 P(x)", "decimal commas"),
        ("log(2) P(x)", "computed weights"),
        ('#include "a.mln"', "#include"),
        ("1 P(x) => P(y) => P(z)", "ambiguous"),
        ("1 P(x!)", "only in a declaration"),
        ("P(u)", "declared twice"),
        ("/* 1 P(x)", "no closing"),
        ("1 " + "!" * 5000 + "P(x)", "nested"),
        ("t = {1, ..., 99999999999}", "range"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(InputError, match=message):
        MLN.parse(HEAD + line)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P(A)\nR(A)", "line 2, column 1.*2 argument"),
        ("P(A)\n\n!P(A)", r"lines 1 and 3 disagree about P\(A\)"),
        ("1.5 P(A)", "from 0 to 1"),
        ("P(A) 0.8", "goes first"),
        ("P(A) P(B)", "a line each"),
        ("P(Mary Ann)", "double quotes"),
        ("P(?x)", "only constants"),
        ("P(A)\n---\nP(B)", "several databases"),
        (b"P(Ren\xe9)", "UTF-8"),
    ],
)
def test_mistakes_in_evidence_are_named(write_db, text, message):
    with pytest.raises(InputError, match=message):
        MLN.parse(HEAD).infer(write_db(text), "P")


@pytest.mark.parametrize("line", ["1 (P(x) => P(y)", "P(x) v (P(y) ^ P(z)", "1 EXIST y (R(x, y)"])
def test_an_open_bracket_is_not_taken_for_a_function(line):
    with pytest.raises(InputError, match=r"'\)'.* but found the end \(in"):
        MLN.parse(HEAD + line)


def test_a_database_given_as_the_network_is_recognised():
    with pytest.raises(InputError, match=r"declared twice.*belong in a \.db file"):
        MLN.parse("R(Ann, Bob)\nR(Bob, Ann)")


def test_public_files_load(real_data):
    splits = sorted(real_data.glob("mln/*/*/rules"))
    assert splits
    for split in (path.parent for path in splits):
        mln = MLN.parse("\n".join((split / name).read_text() for name in ("predicates", "rules")))
        assert MLN.parse(str(mln)).program == mln.program
        for name in ("facts", "queries"):
            evidence = parse_evidence((split / name).read_text(), name, mln.program)
            count = sum(len(atoms.line) for atoms in evidence.atoms.values())
            assert count == (split / name).read_text().count("(")


def test_every_formula_is_rebuilt_from_its_parts():
    for formula in Formula.parse("EXIST ?y (!R(?x, ?y) & ?x = ?y) => P(?x)").walk():
        assert formula.with_parts(*formula.parts) == formula
