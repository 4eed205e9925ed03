# Four tools that the organisation's own model answers. By default that is a local Ollama's:
#
#   ollama pull llama3.2
#   wyegate call house__research_topic '{"query": "CRDTs"}' --config policies/model-tools.yaml
#
# For another server, set MODEL_URL to the base of its API and MODEL to the model's name.
models:
  house:
    url: ${MODEL_URL:-http://127.0.0.1:11434}
    model: ${MODEL:-llama3.2}
    concurrency: 2
    timeout: 4m

limits:
  - { name: daily-tokens, per: user, sampling_tokens: 200000/day }

upstreams:
  playbooks:
    skills: skills

  house:
    timeout: 10m # for all the steps of a workflow
    tools:
      analyze_code:
        description: Analyses source code, and reports what is wrong with it and how to fix that.
        input_schema:
          required: [code]
          additionalProperties: false
          properties:
            code: { type: string, minLength: 1, description: The source code. }
            language: { type: string, description: Its programming language. }
            focus: { type: string, enum: [all, bugs, security, performance, style], default: all }
            context: { type: string, description: What the code is for. }
        model: house
        temperature: 0.1
        max_tokens: 1024
        context_size: 8192
        system: You review code. Report only what you can point to in it, the worst first, each with a fix.
        prompt: |
          Analyse this {{ language or "source" }} code{% if focus != "all" %} for {{ focus }}{% endif %}.
          {% if context %}
          Its purpose: {{ context }}
          {% endif %}

          {{ code }}

      research_topic:
        description: Explains a topic from the model's own knowledge. It does not search the web.
        input_schema:
          required: [query]
          additionalProperties: false
          properties:
            query: { type: string, minLength: 1, description: The topic or question. }
            depth: { type: string, enum: [brief, standard, deep], default: standard }
            output_format: { type: string, enum: [summary, bullets, report], default: summary }
        model: house
        temperature: 0.4
        max_tokens: 1024
        context_size: 8192
        system: You are a careful researcher. Say where you are unsure, and make up no source.
        prompt: |
          {% set length = { "brief": 60, "standard": 250, "deep": 600 } %}
          {% set form = { "summary": "prose", "bullets": "bullet points", "report": "a report with headings" } %}
          In about {{ length[depth] }} words of {{ form[output_format] }}, explain: {{ query }}

      review_document:
        description: Reviews a document against criteria, and suggests changes.
        input_schema:
          required: [content]
          additionalProperties: false
          properties:
            content: { type: string, minLength: 1, description: The document's text. }
            criteria: { type: array, items: { type: string }, default: [clarity, accuracy, structure] }
            tone: { type: string, description: The tone of the review., default: constructive }
        model: house
        temperature: 0.3
        max_tokens: 1024
        context_size: 8192
        system: You are an editor. Quote each passage that you would change, and give the new wording.
        prompt: |
          Review this document, in a {{ tone }} tone, for {{ criteria | join(", ") }}.

          {{ content }}

      execute_workflow:
        description: Runs a named sequence of steps, and returns the result of the last.
        model: house
        temperature: 0.2
        max_tokens: 512
        context_size: 8192
        workflows:
          review_change:
            description: Reviews a diff by the organisation's checklist.
            input_schema:
              required: [diff]
              properties:
                diff: { type: string }
            steps:
              # With the caller's own rights: it fails for somebody who may not read the skills.
              - name: checklist
                tool: playbooks__skill_view
                arguments: { name: code-review, file: checklist.md }
              - name: review
                prompt: |
                  {{ steps.checklist.text }}
                  Answer each of those questions for this diff:

                  {{ diff }}

          brief:
            description: Researches a topic, and writes it up for an audience.
            input_schema:
              required: [topic]
              properties:
                topic: { type: string }
                audience: { type: string, default: a newcomer }
            steps:
              - name: research
                tool: house__research_topic
                arguments: { query: "{{ topic }}", depth: brief, output_format: bullets }
              - name: summary
                prompt: |
                  Turn these notes into one paragraph for {{ audience }}:

                  {{ steps.research.text }}
