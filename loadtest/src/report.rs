//! Prints the results.

use crate::rounds::Samples;
use crate::spread::Spread;
use crate::targets::Figure;

/// Prints what each workload cost each contender.
pub(crate) fn print_costs(samples: &Samples) {
    println!("\nMedians, with the lowest and the highest in brackets.\n");
    print_row([
        "Workload",
        "CPU µs per request",
        &format!("{:<28} MB after it", "Requests per second"),
    ]);
    for ((workload, contender), rounds) in samples {
        let cpu = Spread::of(rounds.iter().map(|sample| sample.cpu_micros_per_request));
        let rate = Spread::of(rounds.iter().map(|sample| sample.requests_per_second));
        let memory = Spread::of(rounds.iter().map(|sample| sample.loaded_megabytes));
        if let (Some(cpu), Some(rate), Some(memory)) = (cpu, rate, memory) {
            let label = format!("{}: {}", workload.label(), contender.label());
            print_row([
                &label,
                &format!("{cpu:.1}"),
                &format!("{:<28} {memory:.0}", format!("{rate:.0}")),
            ]);
        }
    }
}

/// Prints each figure beside its target.
pub(crate) fn print_figures(figures: &[Figure]) {
    println!();
    if figures.is_empty() {
        println!("No target can be checked with these workloads and contenders.");
        return;
    }
    print_row(["Figure", "Measured", "Target"]);
    for figure in figures {
        let verdict = match figure.target {
            Some(target) if figure.is_missed() => format!("{target}: MISSED"),
            Some(target) => format!("{target}: met"),
            None => "none".to_owned(),
        };
        print_row([&figure.label, &format!("{:.2}", figure.value), &verdict]);
    }
}

fn print_row([first, second, third]: [&str; 3]) {
    println!("{first:<40} {second:<28} {third}");
}
