- {page: theory, notebook: tower_theory}
- page: data
  notebook: tower_data
  parameters: {datasets: [svcensus, law, compas, churn, dutch], cache: true}
- {page: results, notebook: tower_results}
- {page: verdicts, notebook: tower_verdicts}
- {page: questions, notebook: tower_questions}
