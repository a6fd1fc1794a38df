// Command workflowcheck is Temporal's workflowcheck, widened to every function
// under workflows/. By itself it looks only at functions that take a
// workflow.Context, which an operation's plan and steps do not.
package main

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"go.temporal.io/sdk/contrib/tools/workflowcheck/determinism"
	"go.temporal.io/sdk/contrib/tools/workflowcheck/workflow"
	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/singlechecker"
)

func main() {
	analyzer := workflow.NewChecker(workflow.Config{}).NewAnalyzer()
	check := analyzer.Run
	analyzer.Run = func(pass *analysis.Pass) (any, error) {
		result, err := check(pass)
		if err == nil && strings.Contains(pass.Pkg.Path(), "/slipway/workflows") {
			reportAll(pass)
		}
		return result, err
	}
	singlechecker.Main(analyzer)
}

// isActivityCode reports whether a file says that it runs only inside activities. A call to it from any other file is still reported.
func isActivityCode(file *ast.File) bool {
	return slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool { return group.List[0].Text == "//workflowcheck:activity" })
}

func reportAll(pass *analysis.Pass) {
	found := determinism.NewPackageLookupCache(pass).PackageNonDeterminisms(pass.Pkg)
	for _, file := range slices.DeleteFunc(slices.Clone(pass.Files), isActivityCode) {
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok {
				name := pass.TypesInfo.ObjectOf(function.Name).(*types.Func).FullName()
				for _, reason := range found[name] {
					pass.Reportf(function.Pos(), "%s is non-deterministic: %s", name, reason)
				}
			}
		}
	}
}
