"""Rules that leave a result in doubt, and an inspector who answers its questions at random."""

from flawlight import InputError

KINDS = ["crack", "lack of fusion", "inclusion", "trapped powder", "cloud"]


def near_rules(result, rng):
    """Return one to three limits at random, each within the doubt of the result's own figure."""
    table, summary, voxel = result.found.table, result.summary, result.scan.spacing.min()
    sized = result.defects.filter(result.defects["deviation"].is_null())

    def near(value, unit="mm"):
        return f"{(value or 4 * voxel) * rng.uniform(0.98, 1.03):.5f} {unit}"

    def worst(rule, **settings):
        """The figure that a rule has as measured."""
        return next(one.value for one in result.judge({rule: settings.pop("limit")} | settings).checks)

    largest = {"max_diameter": near(sized["diameter"].max())}
    edge = table["x"][int(rng.integers(len(table)))] if len(table) else 20 * voxel
    window = {"window": "16 voxels"}
    choices = [
        lambda: largest,
        lambda: largest | {"merge_within": "3 voxels"},
        lambda: {"max_equivalent_diameter": near(sized["equivalent_diameter"].max())},
        lambda: {"max_sqrt_area": near(sized["sqrt_area"].max())},
        lambda: {"max_porosity": near(summary["porosity_percent"] or 0.01, "%")},
        lambda: (
            {"max_local_porosity": near(worst("max_local_porosity", limit="9 %", **window), "%")} | window
        ),
        lambda: {"max_count": max(len(sized) - int(rng.integers(2)), 0)},
        lambda: {"max_count": 0, "count_above": largest["max_diameter"]},
        lambda: {"min_surface_distance": near(sized["surface_distance"].min())},
        lambda: {"forbidden": rng.choice(KINDS, 2, replace=False).tolist()},
        lambda: {"forbidden": ["crack"], "crack_opening": "0.01 voxels"},
        lambda: {"zones": {"left": {"box": {"x": ["-99 mm", f"{edge:.5f} mm"]}} | largest}},
        lambda: {"zones": {"skin": {"depth": "2 voxels", "max_count": len(sized)}}},
        lambda: {"max_deviation": near(summary["greatest_deviation"])},
        lambda: {"min_wall": near((summary["surface"] or {}).get("thinnest_wall"))},
        lambda: {
            "hardness": "350 HV",
            "min_fatigue_limit": near(worst("min_fatigue_limit", limit="9 MPa", hardness="350 HV"), "MPa"),
        },
    ]
    chosen = rng.choice(len(choices), rng.integers(1, 4), replace=False)
    return {key: value for at in chosen for key, value in choices[at]().items()}


def in_review(result, rng, more=None):
    """Return a loaded result under rules that ask for review, among which are any `more`."""
    for _ in range(60):
        try:
            rules = near_rules(result, rng) | (more or {})
            if result.judge(rules).outcome == "review":
                return result.revise(rules)
        except InputError:  # two of the choices do not go together
            continue
    return None


def answer_all(result, rng):
    """Answer at random until nothing is asked. Return the last revision, and the questions and answers."""
    given = []
    while questions := result.questions:
        assert len(given) < 300, "the questions never end"
        answerable = [one for one in questions if one.answers]
        if not answerable:
            break
        question = answerable[rng.integers(len(answerable))]
        # An even choice would reject nearly every part, and so leave the ways to acceptance untried.
        foretold = [(one, result.supposing(one)) for one in question.answers]
        mild = [one for one in foretold if one[1].outcome != "reject"]
        among = mild if mild and rng.random() < 0.7 else foretold
        answer, verdict = among[rng.integers(len(among))]
        result = result.decide(name="A. Inspector", reason="At random", **answer.decision)
        given.append((question, answer))
        assert result.judgement.summary() == verdict.summary(), (question, answer)
        assert question.key not in [one.key for one in result.questions], (question, answer)
    return result, given
