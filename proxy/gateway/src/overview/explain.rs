//! Why a call is allowed or refused, by the policy that is in force.

use wyegate_config::{Chain, Step};
use wyegate_policy::{Arguments, Caller, Target};
use wyegate_store::{Revocable, Revocations};
use wyegate_wire::Json;

use super::place::{Place, Standing};
use super::{Admin, Cell};
use crate::chain::renamed;
use crate::namespace::View;

/// A call that somebody has made, or might.
pub struct Question<'a> {
    /// Empty for somebody whom no rule names.
    pub user: &'a str,
    /// Who vouches for them, in case a condition reads that.
    pub issuer: &'a str,
    /// Their groups.
    pub groups: Vec<String>,
    /// A published name, or `UPSTREAM/NAME`.
    pub tool: &'a str,
    /// In JSON.
    pub arguments: Option<&'a str>,
}

/// What the proxy would make of it at `/mcp`, limits apart.
pub struct Explanation {
    /// For the call as a whole.
    pub decision: Decision,
    /// For each step by its published name, if the tool is a fallback.
    pub steps: Vec<(String, Decision)>,
}

/// That for one tool.
#[derive(Default)]
pub struct Decision {
    /// Why not, if it would refuse.
    pub refusal: Option<String>,
    /// Where the deciding rule stands, and what it says.
    pub rule: Option<(String, String)>,
    /// Whether the name is taken on trust, at an upstream where each user has their own tools.
    pub is_unlisted: bool,
}

impl Decision {
    fn refused(why: &str) -> Self {
        Self { refusal: Some(why.into()), ..Self::default() }
    }
}

impl Admin<'_> {
    /// Makes the decision, and calls nothing.
    pub fn explain(&self, question: Question) -> Explanation {
        let Question { user, issuer, groups, tool, arguments } = question;
        let alone = |decision| Explanation { decision, steps: Vec::new() };
        let revocations = Revocations::of(self.0.tenant.name());
        if self.0.store().is_revoked(&revocations, &[Revocable::user(user)]) {
            return alone(Decision::refused("an admin has revoked this user"));
        }
        let (view, caller) = (self.0.view(), self.caller(user, issuer, groups));
        let place = self.locate(&view, tool);
        let sees = |place| self.cell(place, &caller) != Cell::Denied;
        // For somebody who sees no step, a chain does not hide the tool of the same name.
        let chain = self.0.chains().iter().find(|chain| chain.name == tool).filter(|chain| {
            !sees(place) || chain.steps.iter().any(|step| sees(self.locate(&view, &step.tool)))
        });
        match chain {
            Some(chain) => self.explain_chain(&view, chain, &caller, arguments),
            None => alone(self.decide(place, &caller, arguments)),
        }
    }

    fn explain_chain(
        &self,
        view: &View,
        chain: &Chain,
        caller: &Caller,
        arguments: Option<&str>,
    ) -> Explanation {
        let arguments = arguments.and_then(|text| Json::parse(text)?.object());
        let decide = |step: &Step| {
            let own = arguments
                .as_ref()
                .map(|arguments| renamed(arguments, |name| step.inner_name(name)));
            let place = self.locate(view, &step.tool);
            (step.tool.clone(), self.decide(place, caller, own.as_ref().map(Json::raw)))
        };
        let steps: Vec<_> = chain.steps.iter().map(decide).collect();
        let decision = match steps.iter().any(|(_, step)| step.refusal.is_none()) {
            true => Decision::default(),
            false => Decision::refused("no step of this fallback is allowed"),
        };
        Explanation { decision, steps }
    }

    fn decide(&self, place: Option<Place>, caller: &Caller, arguments: Option<&str>) -> Decision {
        let Some(Place { upstream, name, standing }) = place else {
            return Decision::refused(
                "no upstream lists such a tool, or function_name_filter_list or expose drops it",
            );
        };
        let (policy, arguments) = (&self.0.tenant.policy, Arguments::new(arguments));
        let (rule, refusal) =
            match policy.authorize(caller, upstream, Target::Tool(name), Some(&arguments)) {
                Ok(_) if standing == Standing::Withheld => {
                    return Decision::refused(
                        "the tool is withheld until `wyegate pin` approves its definition",
                    );
                }
                Ok(permit) => (Some(permit.rule()), None),
                Err(denied) => (denied.rule(), Some(denied.why())),
            };
        let rule = rule.map(|rule| (rule.to_string(), rule.terms()));
        Decision { refusal, rule, is_unlisted: standing == Standing::Unlisted }
    }
}
