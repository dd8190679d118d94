import refactor_kg as rk


def test_a_list_of_relation_queries_takes_and_shows_labels():
    graph = rk.KnowledgeGraph.from_facts(
        [("Q1", "P1", "Q2"), ("Q2", "P2", "Q3"), ("Q3", "P1", "Q1")]
    )
    graph = graph.with_labels({"Q1": "Ada", "Q2": "Bob"}, relations={"P1": "knows"})
    model = rk.LinkPredictor().fit(graph, adapt=False)
    row = model.predict(["?(Ada, Q2)"], k=1, include_known=True).iloc[0]
    assert str(row["query"]) == "?(Q1, Q2)"
    assert (row["query_label"], row["relation_label"]) == ("?(Ada, Bob)", "knows")
