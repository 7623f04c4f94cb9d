// Packs a program and the runtime into one file, as `dotnet publish` does with packages from NuGet.
using System;
using System.IO;
using System.Linq;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

var (host, framework, program, output) = (args[0], args[1], args[2], args[3]);
var launcher = Path.ChangeExtension(program, null);
HostWriter.CreateAppHost(host, launcher, Path.GetFileName(program));
var files = Directory.GetFiles(framework, "*.dll").Append(program).Append(launcher);
new Bundler(Path.GetFileName(launcher), output, targetFrameworkVersion: Environment.Version)
    .GenerateBundle(files.Select(path => new FileSpec(path, Path.GetFileName(path))).ToList());
