package main

import "github.com/spf13/cobra"

func newBTFCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "btf",
		Short: "Print, make and merge BTF files",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newBTFDumpCommand(), newBTFEncodeCommand(), newBTFMergeCommand())
	return cmd
}
